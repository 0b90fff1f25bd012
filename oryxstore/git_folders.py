from oryxstore.git.folders import export, local_folder

__all__ = ["export", "local_folder"]
