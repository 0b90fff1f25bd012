"""Calls in another process: a `client` here asks a `server` there.

`checkout` uses that to run a commit's code, and `cluster` to run on Dask's workers. Only single
tries leave the sweep's process. Retries, caps, replay and the journal stay in it.
"""
