"""Calls and scores on a Dask cluster."""
