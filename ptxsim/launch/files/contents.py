"""The array that a launch file describes."""

import math
import re
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ptxsim.engine.state.memory import LARGEST_BUFFER, zeroed
from ptxsim.launch.arguments.arrays import BUFFER_LIMIT, Array
from ptxsim.launch.arguments.elements import LARGEST_EXACT, Number, dtype_of, encode, is_float, type_of
from ptxsim.launch.files.schema import Contents, Numeral
from ptxsim.refusals import at, unreadable
from ptxsim.report import LaunchError

UNINITIALIZED = "uninitialized"
_KEYWORDS = ("zeros", "iota", "random", UNINITIALIZED)
_CHUNK = 1 << 16
_SNIFFED = 4096  # bytes at the start of a file that tell whether it is text
_NUMBER = r"(?>[-+]?(?:0x[\da-f]+|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf)[ful]*)"
_GAP = r'[\s,;\[\]{}"]'
_HEADINGS = r'(?:[a-z#"\ufffd][^\x00-\x08\n-\x1f]*+[\r\n]++)*'
_TABLE = re.compile(rf"(?ai){_HEADINGS}{_GAP}*+(?:{_NUMBER}{_GAP}++)++{_NUMBER}?")
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1f\x7f\ufffd]")
_PRECISION = {"f64": 53, "f32": 24, "tf32": 11, "f16": 11, "bf16": 8, "e4m3": 4, "e5m2": 3}


def number_of(numeral: Numeral, type: str | None = None) -> Number:
    if isinstance(numeral, str):
        readers: tuple[Callable[[str], Number], ...] = (int, lambda text: int(text, 0), float)
        for read in readers:
            try:
                return read(numeral)
            except ValueError:
                continue
        raise LaunchError(f'"{numeral}" is not a number')
    if isinstance(numeral, int) and abs(numeral) > LARGEST_EXACT and not (type and is_float(type)):
        raise LaunchError(
            f"{numeral} is past 2^53, where an editor's JSON rounds; "
            f'state its type and quote it, as in {{"u64": "{numeral}"}}'
        )
    return numeral


def encode_all(numerals: Numeral | Sequence[Numeral], type: str) -> bytes:
    listed = [numerals] if isinstance(numerals, int | float | str) else numerals
    if is_float(type) and any(isinstance(one, str) and "x" in one.lower() for one in listed):
        raise LaunchError(f"a hexadecimal `.{type}` could be a value or its bits; give bits a `b` type")
    return b"".join(encode(number_of(one, type), type) for one in listed)


def _allocated(shape: Sequence[int], type: str) -> Array:
    dtype = dtype_of(type)
    size = math.prod(shape) * dtype.itemsize
    if size > LARGEST_BUFFER:
        raise LaunchError(f"{size:,} bytes are more than {BUFFER_LIMIT}")
    try:
        return zeroed(size).view(dtype).reshape(shape)
    except (MemoryError, ValueError):
        raise LaunchError(f"there is not enough memory for {size:,} bytes in this shape") from None


def _shape(contents: Contents, known: Sequence[int] | None, source: str) -> Sequence[int]:
    """All that state a number of elements must agree."""
    counted = None if contents.count is None else [contents.count]
    given = (("`shape`", contents.shape), ("`count`", counted), (source, known))
    stated = [(who, shape) for who, shape in given if shape is not None]
    if not stated:
        raise LaunchError("give a `count`, a `shape`, a `file`, or a list as `init`")
    for who, shape in stated:
        if max(math.prod(shape), *shape, 0) > LARGEST_BUFFER:
            raise LaunchError(f"{who} gives more elements than {BUFFER_LIMIT}")
    first, count = stated[0][0], math.prod(stated[0][1])
    for who, shape in stated:
        if math.prod(shape) != count:
            raise LaunchError(f"{first} gives {count} elements, but {who} gives {math.prod(shape)}")
    return contents.shape or (stated[0][1] if known is None else known)


def _is_text(start: bytes, suffix: str, size: int) -> bool:
    """Whether a file of elements of this size is surely text. Many floats have printable bytes."""
    text = start.decode("utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    if len(start) == _SNIFFED:
        text = text.rstrip("+-.xeEnNaAiI\ufffd")  # a number or a character may have been cut
    has_lines = not _NOT_TEXT.search(text) and ("\n" in text or "\r" in text)
    # A few bytes, or one element repeated, may look like anything by chance.
    if len(start) < 8 or start.startswith(start[max(size, 2) :]):
        return size > 2 and bool(re.fullmatch(r"(?:[\d.]+\s)+", text, re.ASCII))
    # Prose is fair input for a kernel that reads characters.
    is_prose = size > 1 and has_lines and len(start) >= 32 and len(set(text)) > 8
    return is_prose or (has_lines and suffix in (".csv", ".txt")) or bool(_TABLE.fullmatch(text))


def _check_raw(start: bytes, suffix: str, type: str | None) -> None:
    if type is None or suffix in (".npy", ".npz"):
        raise ValueError(
            "it is not in NumPy's .npy format; raw elements need a `type`, in a file such as .bin"
        )
    if type != "b8" and _is_text(start, suffix, dtype_of(type).itemsize):
        raise ValueError(
            f"it is text, and not raw {type} elements; convert it, as with `np.save(FILE, np.loadtxt(TEXT, "
            'DTYPE))`, or give "type": "b8" to pass its bytes as they are'
        )


def _from_file(contents: Contents, path: Path) -> tuple[Array, str]:
    try:
        with path.open("rb") as file:
            start = file.read(_SNIFFED)
        if not (is_npy := start.startswith(b"\x93NUMPY")):
            _check_raw(start, path.suffix.lower(), contents.type)
        stored = np.load(path, mmap_mode="r") if is_npy else np.fromfile(path, np.uint8)
    except Exception as error:  # NumPy's reader of headers raises many kinds
        raise unreadable(path, error) from None
    native = stored.dtype.newbyteorder("=")
    own = type_of(native)
    type = contents.type or own
    size = dtype_of(type).itemsize
    is_bits = not is_npy or own == "b8" or type in ("b8", f"b{8 * native.itemsize}")
    # NumPy cannot store these types, so files hold their bits.
    is_bits |= type in ("bf16", "e4m3", "e5m2") and own == f"u{8 * size}"
    if not is_bits and dtype_of(type) != dtype_of(own):
        raise LaunchError(f"{path.name} holds {own} ({native}), but `type` is {type}")
    if stored.nbytes % size:
        raise LaunchError(f"{path.name} has {stored.nbytes} bytes, which is no whole number of {type}")
    known = stored.shape if native.itemsize == size else [stored.nbytes // size]
    array = _allocated(_shape(contents, known, path.name), type)
    if array.size:
        array.reshape(-1).view(np.uint8).view(native).reshape(stored.shape)[...] = stored
    return array, type


def _split_mix(positions: Array, seed: int) -> Array:
    """SplitMix64. NumPy's generators may change between releases, and a launch file's values must not."""
    bits = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits += np.uint64(seed % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    mixed: Array = bits ^ bits >> np.uint64(31)
    return mixed


def _random(contents: Contents, name: str, type: str) -> Callable[[Array], Any]:
    seed = zlib.crc32(name.encode(errors="replace")) if contents.seed is None else contents.seed
    with at("range"):
        low, high = (number_of(one, type) for one in contents.range or (0, 1 if is_float(type) else 100))
        encode(low, type), encode(high if is_float(type) else high - 1, type)
        if not low < high or not math.isfinite(float(high) - float(low)):
            raise LaunchError("the first number must be below the second, by a finite amount")
    if is_float(type):
        digits, span = _PRECISION[type], float(high) - float(low)
        return lambda places: (_split_mix(places, seed) >> np.uint64(64 - digits)) / 2.0**digits * span + low
    start, count = np.uint64(int(low) % 2**64), int(high) - int(low)
    if count >= 2**64:
        return lambda places: _split_mix(places, seed)
    return lambda places: _split_mix(places, seed) % np.uint64(count) + start


def _generate(array: Array, values: Callable[[Array], Any]) -> None:
    flat = array.reshape(-1)
    with np.errstate(all="ignore"):
        for start in range(0, len(flat), _CHUNK):
            flat[start : start + _CHUNK] = values(np.arange(start, min(start + _CHUNK, len(flat))))


def build(contents: Contents, name: str, folder: Path) -> tuple[Array, str]:
    """The array, and its elements' type."""
    init, type = contents.init, contents.type
    if init != "random" and (contents.seed is not None or contents.range is not None):
        raise LaunchError('`seed` and `range` go with `"init": "random"`')
    if contents.file is not None:
        if init is not None:
            raise LaunchError("give `file` or `init`, and not both")
        return _from_file(contents, folder / contents.file)
    if type is None:
        raise LaunchError('give the elements\' `type`, such as "f32", or a `file`')
    array = _allocated(_shape(contents, [len(init)] if isinstance(init, list) else None, "`init`"), type)
    if init in ("iota", "random"):
        _generate(array, _random(contents, name, type) if init == "random" else lambda places: places)
    elif init is not None and init not in _KEYWORDS:
        with at("init"):
            if isinstance(init, str) and init.isalpha() and init.lower() not in ("inf", "infinity", "nan"):
                raise LaunchError(f'"{init}" is neither a number nor one of {", ".join(_KEYWORDS)}')
            array.reshape(-1)[:] = np.frombuffer(encode_all(init, type), array.dtype)
    return array, type
