"""pyopencl, imported in one place."""

from __future__ import annotations

import importlib
import os
from typing import Any

# Its caches lose argument information, and fail where the home folder is read-only.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

cl: Any = importlib.import_module("pyopencl")
