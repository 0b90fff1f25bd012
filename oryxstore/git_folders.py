from oryxstore.git.folders import Checkout, checkout, export, local_folder

__all__ = ["Checkout", "checkout", "export", "local_folder"]
