"""Saying which part of a launch a refusal is about."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from ptxsim.report import LaunchError


class PlacedError(LaunchError):
    def __init__(self, place: str, reason: str) -> None:
        super().__init__(place, reason)
        self.place, self.reason = place, reason

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


def placed(place: str, error: LaunchError) -> PlacedError:
    """Places nest, as in `steps[1].args[2]: ...`."""
    if isinstance(error, PlacedError):
        return PlacedError(re.sub(r"\.(?=\[)", "", f"{place}.{error.place}"), error.reason)
    return PlacedError(place, str(error))


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except LaunchError as error:
        raise placed(place, error) from None


def unreadable(path: object, error: Exception) -> LaunchError:
    return LaunchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
