"""The length, orientation and strength of a bar."""
