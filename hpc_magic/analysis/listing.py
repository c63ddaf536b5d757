"""PTX or SASS as text that remembers the source that it came from."""

from __future__ import annotations

from hpc_magic.core.late import Displayed
from hpc_magic.source import Source


class Listing(Displayed, str):
    """A string of assembly. In a notebook it shows beside the source's lines."""

    source: Source

    def __new__(cls, text: str, source: Source) -> Listing:
        listing = super().__new__(cls, text)
        listing.source = source
        return listing
