import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptxsim.syntax.constants import BadConstant, fold, literal
from ptxsim.syntax.parser import parse
from ptxsim.syntax.tokens import terminal, tokenize
from tests.checker.programs import module
from tests.tools import program


def value(expression):
    tokens = tokenize(f"mov {expression};")
    return fold(parse(list(map(terminal, tokens))).children[1], tokens).number


@pytest.mark.parametrize(
    ("token", "number"),
    [("017", 15), ("0b101", 5), ("0xFFU", 255), (".5", 0.5), ("1.", 1), ("1e3", 1000), ("WARP_SZ", 32),
     ("0f3FC00000", 1.5), ("0dC004000000000000", -2.5)],
)  # fmt: skip
def test_literals(token, number):
    assert tokenize(token) == [token]
    assert literal(token).number == number


@pytest.mark.parametrize(
    "expression", ["09", "1x1", "99999999999999999999", "9" * 5000, "1/0", "1+1.0", "~1.0"]
)
def test_refused(expression):
    with pytest.raises(BadConstant):
        value(expression)


@given(st.integers(0, 2**64 - 1))
def test_any_64_bit_integer_is_read_in_each_base(number):
    assert {value(text) for text in (str(number), hex(number), bin(number), f"0{number:o}")} == {number}


EXPRESSIONS = [
    "1 + 2 * 3 - 4",
    "-7 / 2",
    "-7 % 4",
    "-8 >> 1",
    "-8U >> 1",
    "~0 >> 60",
    "1 << 4 + 1",
    "6 & 3 | 8 ^ 1",
    "-1 < 1",
    "-1 < 1U",
    "(.u64)-1 / 2",
    "(.s64)0xFFFFFFFFFFFFFFFF >> 1",
    "1 || 0 && 0",
    "!5 + !0",
    "0 ? 1 : 0 ? 2 : 3",
    "2 == 2 != 0",
    "1.5 < 2.5",
    "0x7FFFFFFFFFFFFFFF + 1",
]


def test_expressions_fold_as_in_ptxas(tmp_path):
    marker = 0x1122334455667788
    text = module(f".visible .global .u64 a[] = {{{marker}, {', '.join(EXPRESSIONS)}}};")
    output = tmp_path / "a.cubin"
    subprocess.run([program("ptxas"), "-arch=sm_80", "-o", output, "-"], input=text.encode(), check=True)
    data = output.read_bytes().partition(marker.to_bytes(8, "little"))[2]
    expected = {
        one: int.from_bytes(data[8 * at : 8 * at + 8], "little") for at, one in enumerate(EXPRESSIONS)
    }
    assert {one: value(one) % 2**64 for one in EXPRESSIONS} == expected
