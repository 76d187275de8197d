"""A quick fix never drops or alters a value, an operand or a negation."""

import random
import re
from collections import Counter

import pytest

from ptxsim.checker.document import Document
from tests.checker.programs import assembles, fixed, kernel, module


def offered(text):
    return [fixed(text, fix) for error in Document(text).errors() for fix in error.fixes]


@pytest.mark.parametrize(
    ("statement", "wrong", "right"),
    [
        *(("mul.f32 %f1, %f1, {};", f"{one}f", one) for one in ("0.5", "1.", ".5", "-2.5e-3", "1e3", "0.32")),
        ("mov.u32 %r2, {};", "1_000", "1000"),
        ("mov.u32 %r2, {};", "1'000'000", "1000000"),
        ("mov.u32 %r2, {};", "0xFF_FFu", "0xFFFFU"),
        ("mov.u64 %rd2, {};", "10ULL", "10U"),
        ("mov.u64 %rd2, {};", "10L", "10"),
        ("mov.f32 %f1, {};", "0x3FC00000", "0f3FC00000"),
        (".reg .f64 d; mov.f64 d, {};", "0x3FF8000000000000", "0d3FF8000000000000"),
        ("mov.f32 %f1, {};", "1000000000", "1000000000.0"),
        (".const .f32 c[2] = {{1.0, {}}};", "0x3FC00000", "0f3FC00000"),
        (".const .f32 c[2] = {{1.0, {}}};", "0.25f", "0.25"),
        ("{}%p1 exit;", "!@", "@!"),
        ("ld.global.u32 %r2, [%rd1 {}];", "4", "+4"),
        ("add.s32 %r2, %r1{}", " -1;", ", -1;"),
        ("setp.{}.s32 %p1, %r1, 1;", "gte", "ge"),
        ("setp.{}.s32 %p1, %r1, 1;", "lte", "le"),
        ("setp.{}.s32 %p1, %r1, 1;", "neq", "ne"),
        ("{}.u32 %r2, %r1, 3;", "mod", "rem"),
        ("{}.approx.f32 %f1, %f1;", "exp2", "ex2"),
        ("add.{} %r2, %r1, 1;", "i32", "s32"),
        (".reg .{} x;", "float", "f32"),
        (".reg .{} x;", "i64", "s64"),
        ("cvt{}.s32.f32 %r2, %f1;", "", ".rzi"),
        ("cvt.{}.s32.f32 %r2, %f1;", "rz", "rzi"),
        ("mov.u32 %r2, {}.x;", "%threadIdx", "%tid"),
        ("mov.u32 %r2, {}.y;", "blockIdx", "%ctaid"),
        ("mov.u32 %r2, {}.x;", "%blockDim", "%ntid"),
        ("mov.u32 %r2, {}.x;", "%gridDim", "%nctaid"),
        (".reg .f64 d; mov.f64 d, {};", "0.5f", "0.5"),
        ("mov.u32 %r2, {};", "%nwarpId", "%nwarpid"),
        ("mov.u32 %r2, {};", "warpSize", "WARP_SZ"),
        ("{};", "return", "ret"),
    ],
)
def test_a_slip_from_c_gets_the_fix_of_the_same_meaning(statement, wrong, right):
    meant = kernel(statement.format(right))
    assert offered(kernel(statement.format(wrong)))[:1] == [meant]
    assert assembles(meant)


def test_a_division_is_told_what_it_lacks():
    (error,) = Document(kernel("div.f32 %f1, %f1, %f2;")).errors()
    assert "`div.rn.f32`, `div.approx.f32` or `div.full.f32`" in error.message


def test_a_version_gets_its_minor_part():
    assert offered(module("", version="8")) == [module("", version="8.0")]
    assert [offered(module("", version=one)) for one in ("80", "8,0", "8 5")] == [[], [], []]


@pytest.mark.parametrize(
    "body",
    [
        *(f"{name}.approx.f32 %f1, %f1;" for name in ("exp", "log", "tan", "sinh", "asin", "isqrt")),
        *(f"{name}.b32 %r2, %r1, 1;" for name in ("nand", "nor", "xnor", "andn", "rol")),
        *(f"setp.{word}.s32 %p1, %r1, 1;" for word in ("nlt", "ltu", "nan", "geq")),
        "sum.u32 %r2, %r1, 1;",
        "add.sat.u64 %rd2, %rd1, 1;",
        "add.carry.u32 %r2, %r1, 1;",
        "add.u33 %r2, %r1, 1;",
        "abs.u32 %r2, %r1;",
        "mul.wide.u64 %rd2, %rd1, 2;",
        "ld.global.v3.u32 {%r2, %r3, %r4}, [%rd1];",
        "cvt.u64.u32 %r2, %rd1;",
        *(f"mov.u32 %r2, {name};" for name in ("%bid.x", "%cid.x", "%nctid.x", "%nlaneid")),
        ".reg .f64 d; mov.f64 d, 0.1f;",
        ".const .f64 c[2] = {1.0, 0.1f};",
        "ld.global.f32 %f1, %rd1[4];",
        "mov.f32 %f1, 1/2;",
        "mov.f32 %f1, 0x3FC0000;",
        "mov.u32 %r2, ~%r1;",
        "mov.u32 %r2, *%r1;",
        "add.u32 %r2, %r1, 1 2;",
        "add.u32 %r2, %r1, %r3 %r4;",
        "mov.u32 %r2, 10\u00b2;",
        "@\u00ac%p1 exit;",
        "bra $L__BB0_7; $L__BB0_1:",
    ],
)
def test_no_fix_guesses_at_another_meaning(body):
    assert Document(kernel(body)).errors() and offered(kernel(body)) == []


STATEMENTS = [
    "@ ! %p1 add.s32 %r2 , %r1 , - 7 ;",
    "fma.rn.f32 %f1 , %f2 , 0.5 , - 2.25 ;",
    "ld.global.v2.u32 { %r2 , %r3 } , [ %rd1 + 16 ] ;",
    "st.global.u32 [ table + 4 ] , %r1 ;",
    "setp.lt.and.s32 %p1 , %r1 , 0x40 , ! %p2 ;",
    "selp.b32 %r2 , ~ 3 , ( 1 + 2 ) * 5 , %p2 ;",
    "cvt.u64.u32 %rd2 , %r1 ;",
    ".const .f32 c [ 2 ] = { 1.5 , - 3.0 } ;",
]
STRAYS = [*"!-~@,;[]{}()+*&", "4", "0.75f", "1_000", "9u", "%r4", "%rd3", "g"]


def meaning(statement):
    """Its numbers, its declared names and its negations, read without the checker's help."""
    numbers = re.findall(r"(?<![\w.%])(0x[\dA-F]+|\d[\d_]*(?:\.\d*)?)", statement)
    values = [float.fromhex(one) if "x" in one else float(one) for one in numbers]
    return Counter([*values, *re.findall(r"%(?:p|r|rd|f)\d\b|\b(?:g|table)\b|[!~*&-]", statement)])


@pytest.mark.parametrize("seed", range(4))
def test_whatever_is_damaged_no_fix_loses_a_part_of_its_meaning(seed):
    rng, tried = random.Random(seed), 0
    for _ in range(250):
        tokens = rng.choice(STATEMENTS).split()
        at = rng.randrange(len(tokens) - 1)
        stray, (first, second) = rng.choice(STRAYS), tokens[at : at + 2]
        tokens[at : at + 2] = rng.choice([[second], [second, first], [stray, second], [stray, first, second]])
        wrong = " ".join(tokens)
        for text in offered(kernel(wrong)):
            tried += 1
            assert meaning(text) == meaning(kernel(wrong)), (wrong, text.splitlines()[8])
    assert tried > 30
