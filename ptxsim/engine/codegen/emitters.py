"""The register of emitters: for each instruction's name, the Python that generates its code."""

import importlib
import pkgutil
from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import NamedTuple, TypeVar

from ptxsim.engine.codegen.context import Context, Unsupported


class Needs(Enum):
    """What an emitter asks of its group. Past NOTHING, a guard becomes a branch round the step."""

    NOTHING = 0  # each lane by itself, and perhaps none active
    WARP = 1  # may wait for other lanes of its warp, and so is fused only where all 32 are present
    HANDLER = 2  # may wait for anything, or is too large to be worth fusing


class Emitter(NamedTuple):
    emit: Callable[[Context], None]
    needs: Needs = Needs.NOTHING
    constant: tuple[int, ...] = ()  # operands that belong to the form when they are immediates


_EMITTERS: dict[str, list[Emitter]] = {}
_SELECTORS: dict[Emitter, Callable[[tuple[str, ...]], bool]] = {}
Emit = TypeVar("Emit", bound=Callable[[Context], None])

_FLOAT_PREFIXES = ("f", "bf", "tf", "e", "ue", "s2f")


def floats(types: tuple[str, ...]) -> bool:
    return any(name.startswith(_FLOAT_PREFIXES) for name in types)


def integers(types: tuple[str, ...]) -> bool:
    return not floats(types)


def emits(
    *names: str,
    of: Callable[[tuple[str, ...]], bool] | None = None,
    needs: Needs = Needs.NOTHING,
    constant: tuple[int, ...] = (),
) -> Callable[[Emit], Emit]:
    """Registers an emitter for instructions by name, and optionally only for those `of` some types."""

    def register(emit: Emit) -> Emit:
        emitter = Emitter(emit, needs, constant)
        if of:
            _SELECTORS[emitter] = of
        for name in names:
            _EMITTERS.setdefault(name, []).append(emitter)
        return emit

    return register


def _refuse(c: Context) -> None:
    raise Unsupported


@cache
def all_emitters() -> dict[str, list[Emitter]]:
    package = importlib.import_module("ptxsim.engine.semantics")
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _EMITTERS


@cache
def emitter_for(name: str, types: tuple[str, ...]) -> Emitter:
    for emitter in all_emitters().get(name, ()):
        if emitter not in _SELECTORS or _SELECTORS[emitter](types):
            return emitter
    return Emitter(_refuse, Needs.HANDLER)
