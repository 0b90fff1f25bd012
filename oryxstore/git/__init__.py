"""Reading a git repository, and writing a commit's files somewhere else."""

from oryxstore.git.repository import Commit, GitError, Repository
from oryxstore.git.status import head_state, user_name

__all__ = ["Commit", "GitError", "Repository", "head_state", "user_name"]
