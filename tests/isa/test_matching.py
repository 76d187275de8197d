import pytest

from ptxsim import isa
from ptxsim.isa import Argument, Kind


def register(type_name):
    return Argument(Kind.REGISTER, type_name)


def vector(*types):
    return Argument(Kind.VECTOR, items=tuple(map(register, types)))


def address(base):
    return Argument(Kind.ADDRESS, items=(base,))


def integer(value):
    return Argument(Kind.INTEGER, value=value)


B16, B32, B64, F32, PRED = map(register, ("b16", "b32", "b64", "f32", "pred"))
SHARED = Argument(Kind.VARIABLE, "u32", space="shared")


@pytest.mark.parametrize(
    ("mnemonic", "arguments", "types", "written"),
    [
        ("mul.wide.s32", (B64, B32, B32), ("s64", "s32", "s32"), [0]),
        ("mad.wide.u16", (B32, B16, B16, B32), ("u32", "u16", "u16", "u32"), [0]),
        ("shl.b64", (B64, B64, B32), ("b64", "b64", "u32"), [0]),
        ("ld.global.s8", (B32, address(B64)), ("s8", None), [0]),
        ("st.shared.v2.f32", (address(SHARED), vector("f32", "b32")), (None, "f32"), []),
        ("cvt.rn.f16x2.f32", (B32, F32, F32), ("f16x2", "f32", "f32"), [0]),
        ("setp.lt.and.f32", (PRED, F32, F32, PRED), ("pred", "f32", "f32", "pred"), [0]),
        ("popc.b64", (B32, B64), ("u32", "b64"), [0]),
        ("mov.b64", (vector("b32", "b32"), B64), ("b64", "b64"), [0]),
        ("bar.red.popc.u32", (B32, integer(0), PRED), ("u32", "u32", "pred"), [0]),
    ],
)
def test_gives_each_operand_its_type_and_role(mnemonic, arguments, types, written):
    found = isa.match(isa.decode(mnemonic), arguments)
    assert (found.problems, found.operand_types) == ((), types)
    assert [index for index, operand in enumerate(found.operands) if operand.writes] == written


def test_an_accumulator_is_read_and_written():
    arguments = (vector(*["f32"] * 4), B64, B64, PRED, integer(1), integer(1))
    found = isa.match(isa.decode("wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32"), arguments)
    assert (found.problems, found.operands[0].reads, found.operands[0].writes) == ((), True, True)


@pytest.mark.parametrize(
    ("mnemonic", "arguments", "code", "path", "message"),
    [
        ("add.s32", (B32, B32, B64), "operand-type", (2,), "is 64-bit, where `add.s32` needs 32 bits"),
        ("add.f32", (F32, register("u32"), F32), "operand-type", (1,), "needs `.f32` or `.b32`"),
        ("mov.f32", (F32, integer(1)), "operand-type", (1,), "such as `1.0`"),
        ("add.s32", (B32, B32, isa.special("%tid.x").argument), "operand-kind", (2,), "made with `mov`"),
        ("add.s32", (integer(1), B32, B32), "operand-kind", (0,), "is an integer"),
        ("add.s32", (B32, B32), "operand-count", (), "takes 3 operands (d, a, b), but has 2"),
        ("neg.s32", (B32, B32, B32), "operand-count", (2,), "takes 2 operands"),
        ("ld.global.u32", (B32, B64), "operand-kind", (1,), "an address in brackets"),
        ("ld.global.u32", (B32, address(SHARED)), "state-space", (1,), "is in `.shared`"),
        ("ld.v4.u32", (vector("b32", "b32"), address(B64)), "operand-kind", (0,), "has 2 items"),
        ("ld.v2.u32", (vector("b64", "b32"), address(B64)), "operand-type", (0, 0), "another is `.b32`"),
        ("bar.sync", (integer(16),), "operand-value", (0,), "needs 0 to 15"),
        ("bar.sync", (integer(0), integer(33)), "operand-value", (1,), "needs a multiple of 32"),
        (
            "cp.async.ca.shared.global",
            (address(B32), address(B64), integer(12)),
            "operand-value",
            (2,),
            "4, 8 or 16",
        ),
    ],
)
def test_blames_one_operand(mnemonic, arguments, code, path, message):
    (problem,) = isa.match(isa.decode(mnemonic), arguments).problems
    assert (problem.code, problem.path) == (code, path)
    assert message in problem.message


def test_an_unknown_name_fits_anywhere():
    unknown = Argument(Kind.UNKNOWN)
    arguments = (Argument(Kind.VECTOR, items=(unknown, F32)), address(unknown))
    assert isa.match(isa.decode("ld.v2.f32"), arguments).problems == ()


@pytest.mark.parametrize(("columns", "ptxas_takes"), [(-448, True), (608, True), (0, False), (16, False)])
def test_exclusive_tensor_memory_has_no_upper_bound(columns, ptxas_takes):
    decoded = isa.decode("tcgen05.alloc.exclusive.cta_group::2.sync.aligned.b32")
    assert (not isa.match(decoded, (address(B64), integer(columns))).problems) == ptxas_takes
