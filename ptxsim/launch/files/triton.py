"""What the files beside a kernel in Triton's cache say about its launch."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

_PARAMETER = re.compile(r"%([\w.]+): (?:!tt\.(?:ptr<|tensordesc<(?:tensor<)?(?:\d+x)+)(\w+))?")
_TYPES = {"f8E4M3FN": "e4m3", "f8E5M2": "e5m2", "i1": "u8"} | {f"i{n}": f"s{n}" for n in (8, 16, 32, 64)}


class TensorDescriptor(msgspec.Struct):
    block_size: list[int]
    swizzle: int  # as CUDA's driver numbers them


class Metadata(msgspec.Struct):
    name: str = ""
    shared: int | None = None
    tensordesc_meta: list[TensorDescriptor] | None = None


class Declared(NamedTuple):
    name: str
    element: str  # empty unless it is a pointer or a tensor descriptor


def metadata_of(path: Path, kernel: str) -> Metadata:
    with suppress(OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        metadata = msgspec.json.decode(path.with_suffix(".json").read_bytes(), type=Metadata)
        if metadata.name == kernel:
            return metadata
    return Metadata()


def parameters_of(path: Path, kernel: str) -> list[Declared]:
    """From the Triton IR. The PTX has these, and then some hidden ones."""
    with suppress(OSError):
        text = path.with_suffix(".ttir").read_text("utf-8", "replace")
        signature = text.partition(f"tt.func public @{kernel}(")[2].partition("\n")[0]
        return [Declared(name, _TYPES.get(type, type)) for name, type in _PARAMETER.findall(signature)]
    return []
