"""Readers and writers of file formats, in terms of arrays and headers only."""
