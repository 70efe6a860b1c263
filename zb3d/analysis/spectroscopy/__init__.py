"""Emission-line diagnostics and region spectra."""
