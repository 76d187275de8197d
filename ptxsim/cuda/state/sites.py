"""Where in the host's code a call was made."""

from collections.abc import Sequence
from functools import cached_property

from ptxsim.cuda.host.mappings import Mappings
from ptxsim.report import SourceLine


class Site:
    """Its line is worked out only if someone asks, since that means reading debug information."""

    def __init__(self, call: str, mappings: Mappings, callers: Sequence[int]) -> None:
        self.call, self._mappings, self.callers = call, mappings, callers

    @cached_property
    def line(self) -> SourceLine | None:
        """In the user's own code."""
        from ptxsim.sources.binaries.callsites import first_own_call

        places = ((self._mappings.at(address), address) for address in self.callers)
        site = first_own_call(
            (code.path, address - code.start + code.offset) for code, address in places if code
        )
        return SourceLine(str(site.file), site.line) if site and site.file else None

    @property
    def where(self) -> str:
        """To follow other words, if it is known."""
        return f" at {self.line.brief}" if self.line else ""
