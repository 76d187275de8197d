"""Writes an x86-64 shared library that has one piece of code and one table of imports."""

from collections.abc import Mapping, Sequence
from struct import pack
from typing import NamedTuple

from ptxsim.cuda.standins.protocol import TABLE_OFFSET

_PAGE = 4096
_HEADER, _SEGMENT, _SECTION, _SYMBOL = 64, 56, 64, 24
_SEGMENTS = 5
_EXECUTE, _WRITE, _READ = 1, 2, 4


class _Section(NamedTuple):
    type: int
    flags: int = 2  # loaded
    link: str = ""
    info: int = 0
    entry_size: int = 0


# In the order of the file. `.dynamic`, `.got` and `.text` each start a page.
_SECTIONS = {
    ".dynstr": _Section(3),
    ".dynsym": _Section(11, link=".dynstr", info=1, entry_size=_SYMBOL),
    ".hash": _Section(5, link=".dynsym", entry_size=4),
    ".gnu.version": _Section(0x6FFFFFFF, link=".dynsym", entry_size=2),
    ".gnu.version_d": _Section(0x6FFFFFFD, link=".dynstr", info=2),
    ".rela.dyn": _Section(4, link=".dynsym", entry_size=24),
    ".dynamic": _Section(6, flags=3, link=".dynstr", entry_size=16),
    ".got": _Section(1, flags=3),
    ".text": _Section(1, flags=6),
}
_INDEX = {name: index for index, name in enumerate(("", *_SECTIONS))}


def _hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def _hash_table(names: Sequence[str]) -> bytes:
    """Every lookup in the process passes through it first, so most buckets are empty."""
    buckets, chains = [0] * (4 * len(names) + 1), [0] * (len(names) + 1)
    for index, name in enumerate(names, 1):
        bucket = _hash(name) % len(buckets)
        chains[index], buckets[bucket] = buckets[bucket], index
    return pack(f"{2 + len(buckets) + len(chains)}I", len(buckets), len(chains), *buckets, *chains)


def shared_library(
    soname: str,
    code: bytes,
    exports: Mapping[str, int],
    imports: Sequence[str],
    needed: Sequence[str],
    *,
    is_versioned: bool = False,
    initializer: int | None = None,
) -> bytes:
    """Exports and the initializer are offsets in the code. The version is the soname, as in CUDA."""
    names = [*imports, *exports]
    strings, string = b"\0", {}
    for text in (soname, *needed, *names, *_SECTIONS):
        string[text] = len(strings)
        strings += text.encode() + b"\0"
    # The loaded image is the file itself, so an offset is also an address.
    room = len(strings) + 100 * len(names) + _PAGE
    dynamic = room + -room % _PAGE
    table = dynamic + _PAGE
    text_start = table - TABLE_OFFSET

    symbols = [pack("IBBHQQ", string[name], 0x10, 0, 0, 0, 0) for name in imports]
    symbols += [
        pack("IBBHQQ", string[n], 0x12, 0, _INDEX[".text"], text_start + at, 0) for n, at in exports.items()
    ]
    versions = [0, *[1] * len(imports), *[2 if is_versioned else 1] * len(exports)]
    contents = {
        ".dynstr": strings,
        ".dynsym": bytes(_SYMBOL) + b"".join(symbols),
        ".hash": _hash_table(names),
        ".gnu.version": pack(f"{len(versions)}H", *versions),
        ".gnu.version_d": b"".join(
            pack("4H5I", 1, is_base, index, 1, _hash(soname), 20, 28 * is_base, string[soname], 0)
            for index, is_base in ((1, True), (2, False))
        ),
        ".rela.dyn": b"".join(pack("QIIq", table + 8 * n, 6, n, 0) for n in range(1, len(imports) + 1)),
    }
    starts, end = {".dynamic": dynamic, ".got": table, ".text": text_start}, _HEADER + _SEGMENTS * _SEGMENT
    for name, content in contents.items():
        starts[name] = end + -end % 8
        end = starts[name] + len(content)
    tags = [
        *((1, string[library]) for library in needed),
        *[(14, string[soname]), (5, starts[".dynstr"]), (10, len(strings)), (6, starts[".dynsym"])],
        *[(11, _SYMBOL), (4, starts[".hash"]), (7, starts[".rela.dyn"]), (8, 24 * len(imports)), (9, 24)],
        *[(0x6FFFFFF0, starts[".gnu.version"]), (0x6FFFFFFC, starts[".gnu.version_d"]), (0x6FFFFFFD, 2)],
        *([] if initializer is None else [(12, text_start + initializer)]),
        (0, 0),
    ]
    contents |= {".dynamic": b"".join(pack("QQ", *tag) for tag in tags), ".got": bytes(_PAGE), ".text": code}

    image = bytearray(text_start + len(code) + -len(code) % 8)
    headers = _headers(len(image), dynamic, len(contents[".dynamic"]), text_start, len(code))
    image[: len(headers)] = headers
    image += bytes(_SECTION)
    for name, (type, flags, link, info, entry_size) in _SECTIONS.items():
        start, size = starts[name], len(contents[name])
        image[start : start + size] = contents[name]
        image += pack(
            "IIQQQQIIQQ", string[name], type, flags, start, start, size, _INDEX[link], info, 8, entry_size
        )
    return bytes(image)


def _headers(sections: int, dynamic: int, dynamic_size: int, code: int, code_size: int) -> bytes:
    segments = [
        (1, _READ, 0, dynamic),
        (1, _READ | _WRITE, dynamic, code - dynamic),
        (1, _READ | _EXECUTE, code, code_size),
        (2, _READ | _WRITE, dynamic, dynamic_size),
        (0x6474E551, _READ | _WRITE, 0, 0),  # the stack is not executable
    ]
    sizes = _HEADER, _SEGMENT, _SEGMENTS, _SECTION, len(_INDEX), _INDEX[".dynstr"]
    header = pack("16sHHIQQQI6H", b"\x7fELF\2\1\1", 3, 62, 1, 0, _HEADER, sections, 0, *sizes)
    return header + b"".join(
        pack("IIQQQQQQ", type, flags, start, start, start, size, size, _PAGE if type == 1 else 8)
        for type, flags, start, size in segments
    )
