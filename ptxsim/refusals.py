"""Saying which part of a launch a refusal is about."""

from dataclasses import dataclass

from ptxsim.report import LaunchError


class PlacedError(LaunchError):
    """Its arguments are the place and the reason."""

    def __str__(self) -> str:
        return ": ".join(self.args)


@dataclass(slots=True)
class at:
    """Puts a place before a refusal from inside the `with` block. Places nest: `steps[1].args[2]: ...`."""

    key: str
    index: int | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, LaunchError):
            place = self.key if self.index is None else f"{self.key}[{self.index}]"
            inner, reason = error.args if isinstance(error, PlacedError) else ("", str(error))
            raise PlacedError(f"{place}.{inner}".replace(".[", "[").removesuffix("."), reason) from None


def unreadable(path: object, error: Exception) -> LaunchError:
    return LaunchError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}")
