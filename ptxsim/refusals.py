"""Saying which part of a launch a refusal is about."""

from dataclasses import dataclass

from ptxsim.report import LaunchError


class PlacedError(LaunchError):
    """Its arguments are the place and the reason."""

    def __str__(self) -> str:
        return ": ".join(self.args)


@dataclass
class at:
    """Puts a place before a refusal from inside the `with` block. Places nest: `steps[1].args[2]: ...`."""

    place: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, PlacedError):
            inner, reason = error.args
            raise PlacedError(f"{self.place}.{inner}".replace(".[", "["), reason) from None
        if isinstance(error, LaunchError):
            raise PlacedError(self.place, str(error)) from None


def unreadable(path: object, error: Exception) -> LaunchError:
    return LaunchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
