"""A sweep's calls and scores as Dask tasks."""
