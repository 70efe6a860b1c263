"""Downloads from survey web services."""
