"""The garbage collector's settings, for processes that are Ebbing's own. A library leaves them alone."""

import gc


def collect_seldom() -> None:
    """Call it once the imports are done.

    They never die, so looking through them would only stall queries, and unshare the pages of a fork. Loading a
    user makes thousands of objects that live on, which by default starts a collection every 700.
    """
    gc.freeze()
    gc.set_threshold(20_000)
