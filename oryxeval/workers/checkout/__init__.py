"""Calls that run the project as it was at a commit."""
