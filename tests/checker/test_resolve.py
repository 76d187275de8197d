import struct
from pathlib import Path

import pytest

from ptxsim.program.invalid import InvalidProgram
from ptxsim.program.model import (
    Address,
    Immediate,
    Label,
    Modified,
    Offset,
    Pair,
    Relocation,
    SourceLocation,
    Special,
    Targets,
    Vector,
)
from ptxsim.program.resolve import resolve
from tests.checker.programs import kernel, module

TEXT = Path(__file__).with_name("sample.ptx").read_text()


@pytest.fixture(scope="module")
def sample():
    return resolve(TEXT)


def instructions(body, **header):
    return resolve(kernel(body, **header)).functions["k"].body.instructions[3:-1]


def named(function, opcode):
    return [one for one in function.body.instructions if one.opcode.text == opcode]


def test_header_and_files(sample):
    assert (sample.version, sample.target, sample.address_size) == ((8, 0), "sm_80", 64)
    assert sample.files == {1: "C:\\src\\sample.cu"}


def test_initial_values(sample):
    table, entries = sample.variables["table"], sample.variables["entries"]
    assert (table.size, table.align, table.initial) == (16, 4, struct.pack("<3i", 1, 2, -1))
    assert sample.variables["scale"].initial == struct.pack("<f", 1.5)
    assert entries.size == 16
    assert entries.relocations == (
        Relocation(0, 8, table, 4, True),
        Relocation(8, 8, sample.functions["twice"]),
    )


def test_masks_and_conversions_in_initial_values():
    text = (
        ".global .u8 a[] = {0xFF00(a+1), 0xFF00(0x1234)}; .global .f64 b = 0f3FC00000; .global .f32 c = 1e99;"
    )
    a, b, c = resolve(module(text)).variables.values()
    assert (a.initial, a.relocations) == (b"\0\x12", (Relocation(0, 1, a, 1, False, 8),))
    assert (b.initial, c.initial) == (struct.pack("<d", 1.5), struct.pack("<f", float("inf")))


def test_a_prototype_and_its_definition_are_one_function(sample):
    twice, vprintf, entry = (sample.functions[name] for name in ("twice", "vprintf", "sample"))
    assert (twice.is_defined, twice.line, twice.end_line) == (True, 13, 24)
    assert (vprintf.is_defined, [one.size for one in vprintf.body.parameters]) == (False, [8, 8])
    assert (entry.is_kernel, entry.directives) == (True, {"reqntid": (64, 1, 1)})
    assert entry.body.parameters[0].points_to == "global"


def test_a_call_always_has_results_callee_and_arguments(sample):
    entry = sample.functions["sample"]
    argument, answer = entry.body.variables
    (call,) = named(entry, "call.uni")
    assert call.operands == (
        Vector((Offset(answer),)),
        sample.functions["twice"],
        Vector((Offset(argument),)),
    )
    assert (call.line, call.column, call.end_line) == (42, 2, 44)
    (indirect,) = instructions("p: .callprototype _ (.param .b32 _); call %rd1, (7), p;")
    assert (indirect.operands[0], *indirect.operands[2:]) == (
        Vector(()),
        Vector((Immediate(7),)),
        Targets(()),
    )


def test_inner_braces_have_registers_of_their_own(sample):
    entry = sample.functions["sample"]
    (outer,), inner = named(entry, "ld.param.b32")[0].writes, named(entry, "add.u32")[0].operands[2]
    assert outer.name == inner.name == "%r3" and outer is not inner
    assert named(entry, "st.shared.u32")[0].operands[1] is outer


def test_guards_pairs_labels_and_vectors(sample):
    entry = sample.functions["sample"]
    (compare,), (branch,), (load,) = (
        named(entry, text) for text in ("setp.lt.u32", "bra", "ld.global.v2.f32")
    )
    assert compare.operands[0] == Pair(*compare.writes)
    assert (branch.guard, branch.guard_negated, branch.operands) == (
        compare.writes[1],
        True,
        (Label("LOOP", 3),),
    )
    assert [register.name for register in load.writes] == ["v.x", "v.y"]
    assert load.operands == (Vector(load.writes), Address(sample.variables["table"], 8))
    assert named(entry, "st.global.v2.f32")[0].operands[1] == Vector(
        (load.writes[1], Immediate(0x3F800000, 32))
    )


def test_statements_of_one_form_keep_their_own_values():
    first, second = instructions("ld.u32 %r2, [%rd1+4]; ld.u32 %r03, [%rd1+8];")
    assert [(one.writes[0].name, one.operands[1].offset) for one in (first, second)] == [
        ("%r2", 4),
        ("%r3", 8),
    ]


def test_other_operands():
    element, special, negated = instructions(
        "mov.u64 %rd2, table[2]; mov.u32 %r2, %ntid.y; and.pred %p0, %p1, !%p2;"
    )
    assert (element.operands[1].base.name, element.operands[1].offset) == ("table", 8)
    assert (special.operands[1], special.operand_types) == (Special("%ntid.y"), ("u32", "u32"))
    assert isinstance(negated.operands[2], Modified) and negated.operands[2].negated


def test_source_locations(sample):
    load, add, *_ = sample.functions["twice"].body.instructions
    assert load.source == SourceLocation(1, 3, 0)
    assert add.source == SourceLocation(1, 20, 5, "helper", load.source)


def test_an_unknown_instruction_of_a_newer_version_is_kept():
    (unknown,) = instructions("frobnicate.u32 %r2, 1;", version="9.9")
    assert (unknown.opcode.name, unknown.operands[1]) == ("frobnicate", Immediate(1))


def test_a_mark_or_foreign_text_in_a_comment_does_not_stop_a_run():
    assert "k" in resolve("\ufeff" + kernel("// caf\u00e9")).functions


@pytest.mark.parametrize("body", ["mov.u32 %r2, \u22121;", "bar.sync 16; // warplens: ignore"])
def test_an_error_names_its_line(body):
    with pytest.raises(InvalidProgram, match=r"^line 9: ") as raised:
        resolve(kernel(body))
    assert len(raised.value.diagnostics) == 1


def test_an_operand_that_cannot_be_run_spoils_only_its_own_instruction():
    refused, kept = instructions("@!%p2 ld.global.u32 %r2, table[g]; mov.u32 %r2, 1;")
    assert (refused.opcode.name, refused.guard.name, refused.guard_negated) == ("", "%p2", True)
    assert refused.opcode.text == "`ld.global.u32` with this kind of index"
    assert kept.opcode.name == "mov"


def test_a_label_hides_another_name_only_from_its_own_place_on():
    load, jump = instructions("mov.u64 %rd2, g; g: bra g;")
    assert (load.operands[1].base.space, jump.operands[0].index) == ("global", 4)


@pytest.mark.parametrize(
    "body", [f".local .u8 v<{10**12}>;", f".global .u8 v[2][{10**12}] = {{{{1}}, {{2}}}};"]
)
def test_what_would_fill_memory_is_refused(body):
    with pytest.raises(InvalidProgram, match="line 9: the simulator takes"):
        resolve(kernel(body))
