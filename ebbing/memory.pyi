from memory import *  # noqa: F403
