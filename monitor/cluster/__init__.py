"""Scoring on a Dask distributed cluster."""
