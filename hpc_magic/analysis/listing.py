"""PTX or SASS as text that remembers the source that it came from."""

from __future__ import annotations

from hpc_magic.core.late import Displayed
from hpc_magic.signature import Signature
from hpc_magic.source import Source


class Listing(Displayed, str):
    """A string of assembly. In a notebook it shows beside the source's lines."""

    source: Source
    kernel: Signature
    """The one that was asked for, which is shown first."""

    def __new__(cls, text: str, source: Source, kernel: Signature) -> Listing:
        listing = super().__new__(cls, text)
        listing.source, listing.kernel = source, kernel
        return listing
