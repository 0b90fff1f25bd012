from oryxstore.git.snapshot import File, Snapshot, tree_id

__all__ = ["File", "Snapshot", "tree_id"]
