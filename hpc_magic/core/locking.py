"""The one lock that is held for all bookkeeping and around driver calls."""

from __future__ import annotations

import os
import threading
from typing import Any

lock: Any = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lock._at_fork_reinit)
