"""Requests to models: recognised on the wire, recorded, and replayed."""
