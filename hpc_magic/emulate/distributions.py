"""Tells pip that the stand-ins are installed: courses start with `!pip install pycuda`, which needs a toolkit."""

from __future__ import annotations

from pathlib import Path

CUPY_VERSION, PYCUDA_VERSION = "14.0.0+hpc.magic", "2025.1+hpc.magic"
_VERSIONS = {"pycuda": PYCUDA_VERSION} | dict.fromkeys(
    ("cupy", "cupy_cuda11x", "cupy_cuda12x", "cupy_cuda13x"), CUPY_VERSION
)


def declare(folder: Path) -> None:
    """For the Pythons that have `folder` on their path."""
    for name, version in _VERSIONS.items():
        metadata = folder / f"{name}-{version}.dist-info" / "METADATA"
        if not metadata.exists():
            metadata.parent.mkdir(parents=True, exist_ok=True)
            summary = "hpc_magic.emulate's stand-in"
            metadata.write_text(
                f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: {summary}\n", "utf-8"
            )
