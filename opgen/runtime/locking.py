"""One lock for importing and compiling, which a fork waits for.

A child forked while another thread held it, or one of LLVM's locks inside it, would hang.
"""

from __future__ import annotations

import os
import threading

_lock = threading.RLock()


def compiling() -> threading.RLock:
    return _lock


def _renew() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_renew,
    )
