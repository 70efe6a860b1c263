"""The shapes of galaxy components."""
