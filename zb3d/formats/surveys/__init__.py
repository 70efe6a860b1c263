"""One module for the file layout of each survey."""
