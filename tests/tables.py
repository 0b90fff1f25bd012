from support.tables import *  # noqa: F403
