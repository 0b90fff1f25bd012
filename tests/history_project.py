from support.history_project import *  # noqa: F403
