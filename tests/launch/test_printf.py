import ctypes
import platform
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxsim.engine.running.printf import BadFormat, Formatter

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the oracle is glibc's snprintf")


def ours(text, *values):
    content = b""
    for value in values:
        raw = struct.pack("<Q", 1) if isinstance(value, ctypes.c_char_p) else bytes(value)
        content += bytes(-len(content) % len(raw)) + raw

    def read(offset, size):
        return int.from_bytes(content[offset : offset + size], "little")

    return Formatter(read, lambda _, limit: values[-1].value[:limit]).format(text.encode())


def glibcs(text, *values):
    out = ctypes.create_string_buffer(1000)
    length = ctypes.CDLL(None).snprintf(out, ctypes.c_size_t(len(out)), text.encode(), *values)
    return out.raw[:length]


def conversions(lengths, letters, values):
    return st.tuples(st.sampled_from([length + letter for length in lengths for letter in letters]), values)


_AMOUNTS = st.integers(-20, 20).map(ctypes.c_int)
_CONVERSIONS = st.one_of(
    conversions(["", "h", "hh"], "diuoxX", st.integers(-(2**31), 2**31).map(ctypes.c_int)),
    conversions(["l", "ll", "z"], "diuoxX", st.integers(-(2**63), 2**63).map(ctypes.c_longlong)),
    conversions(["", "l"], "fFeEgGaA", st.floats().map(ctypes.c_double)),
    conversions([""], "c", st.integers(0, 255).map(ctypes.c_int)),
    conversions([""], "s", st.sampled_from([b"", b"word", b"\xc3\xa9 and more"]).map(ctypes.c_char_p)),
)


@settings(max_examples=600)
@given(
    st.text("-+ #0", max_size=3),
    st.sampled_from(["", "1", "9", "30", "*"]),
    st.sampled_from(["", ".", ".0", ".3", ".17", ".*"]),
    _CONVERSIONS,
    st.tuples(_AMOUNTS, _AMOUNTS),
)
def test_formats_agree_with_glibc(flags, width, precision, conversion, amounts):
    text = f"<%{flags}{width}{precision}{conversion[0]}> 5%%"
    values = [*amounts[: text.count("*")], conversion[1]]
    assert ours(text, *values) == glibcs(text, *values)


@pytest.mark.parametrize("address", [0, 0xABC0])
def test_pointers(address):
    values = ctypes.c_int(1), ctypes.c_void_p(address), ctypes.c_void_p(address)
    assert ours("%d %p %-9p|", *values) == glibcs("%d %p %-9p|", *values)


def test_a_vast_width_is_refused():
    with pytest.raises(BadFormat):
        ours("%99999999999999d", ctypes.c_int(1))
