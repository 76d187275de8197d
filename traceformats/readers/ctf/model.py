"""What a trace's metadata declares. Sizes and alignments are in bits."""

from dataclasses import dataclass, field

import polars as pl


class MetadataError(Exception):
    """Metadata that is malformed, or declares something that is not supported."""


@dataclass(frozen=True)
class Number:
    size: int
    align: int
    signed: bool = False
    real: bool = False
    byte_order: str = "native"
    is_character: bool = False
    clock: str | None = None
    labels: tuple[tuple[str, int, int], ...] = ()
    """For an enumeration: each label with its lowest and highest value."""


@dataclass(frozen=True)
class String:
    align: int = 8


@dataclass(frozen=True)
class Struct:
    members: tuple[tuple[str, "Type"], ...] = ()
    align: int = 1


@dataclass(frozen=True)
class Array:
    element: "Type"
    length: int | str
    """A count, or the name of the field that holds it."""

    @property
    def align(self) -> int:
        return self.element.align


@dataclass(frozen=True)
class Variant:
    options: tuple[tuple[str, "Type"], ...]
    tag: str | None
    align: int = 1


Type = Number | String | Struct | Array | Variant


def shape_of(type_: Type) -> str:
    """`integer`, `real`, `text` or `other`, with an `s` added for each array around it."""
    match type_:
        case String() | Array(Number(is_character=True)):
            return "text"
        case Number():
            return "real" if type_.real else "integer"
        case Array():
            return f"{shape_of(type_.element)}s"
    return "other"


@dataclass(frozen=True)
class Clock:
    frequency: int = 10**9
    offset_seconds: int = 0
    offset_cycles: int = 0

    def nanoseconds(self, cycles: pl.Expr) -> pl.Expr:
        total = cycles.cast(pl.Int128) + self.offset_cycles
        if self.frequency != 10**9:
            total = total * 10**9 // self.frequency
        return (total + self.offset_seconds * 10**9).cast(pl.Int64, strict=False)


@dataclass(frozen=True)
class EventClass:
    name: str
    context: Struct
    fields: Struct


@dataclass
class StreamClass:
    packet_context: Struct = field(default_factory=Struct)
    event_header: Struct = field(default_factory=Struct)
    event_context: Struct = field(default_factory=Struct)
    events: dict[int, EventClass] = field(default_factory=dict)


@dataclass
class Metadata:
    byte_order: str = "le"
    packet_header: Struct = field(default_factory=Struct)
    environment: dict[str, int | str] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)
    streams: dict[int, StreamClass] = field(default_factory=dict)
