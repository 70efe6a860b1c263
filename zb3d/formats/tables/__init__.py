"""Catalogs and other tabular files."""
