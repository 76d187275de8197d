import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxsim import isa
from ptxsim.isa import table
from tests.isa.generate import WORDS
from tests.tools import cuda_extra


@pytest.mark.parametrize(
    ("mnemonic", "name", "modifiers", "types"),
    [
        ("cvt.rn.f16.f32", "cvt", ("rn",), ("f16", "f32")),
        ("ld.b32.global", "ld", ("global",), ("b32",)),
        ("mul.wide.s32", "mul", ("wide",), ("s32",)),
        ("shfl.sync.down.b32", "shfl", ("sync", "down"), ("b32",)),
        ("bar.warp.sync", "bar.warp.sync", (), ()),
        ("cp.async.cg.shared.global", "cp.async", ("cg", "shared", "global"), ()),
        ("cp.async.wait_group", "cp.async.wait_group", (), ()),
        (
            "mbarrier.arrive.expect_tx.shared::cta.b64",
            "mbarrier.arrive",
            ("expect_tx", "shared::cta"),
            ("b64",),
        ),
    ],
)
def test_splits_a_mnemonic(mnemonic, name, modifiers, types):
    decoded = isa.decode(mnemonic)
    assert (decoded.name, decoded.modifiers, decoded.types, decoded.problem) == (name, modifiers, types, None)


@pytest.mark.parametrize(
    ("mnemonic", "code", "blamed", "meant", "message"),
    [
        ("mull.lo.u32", "unknown-opcode", "mull", "mul.lo.u32", "did you mean `mul`?"),
        ("mbarrier.iniit.b64", "unknown-opcode", "mbarrier.iniit", "mbarrier.init.b64", "`mbarrier.init`?"),
        ("ld.glbal.f32", "unknown-modifier", ".glbal", "ld.global.f32", "did you mean `.global`?"),
        ("ld.GLOBAL.f32", "unknown-modifier", ".GLOBAL", "ld.global.f32", "did you mean `.global`?"),
        ("cp.async.wait_gruop", "unknown-modifier", ".wait_gruop", "cp.async.wait_group", "`.wait_group`?"),
        ("add.b32", "unknown-modifier", ".b32", "add.u32", "use `.u32`, `.s32`"),
        ("and.u32", "unknown-modifier", ".u32", "and.b32", "use `.b32`"),
        ("mul.u32", "missing-modifier", "mul.u32", "mul.lo.u32", "needs `.lo`, `.hi` or `.wide`"),
        (
            "cvt.f32.s32",
            "missing-modifier",
            "cvt.f32.s32",
            "cvt.rn.f32.s32",
            "needs `.rn`, `.rz`, `.rm` or `.rp`",
        ),
        ("ld.relaxed.u32", "missing-modifier", "ld.relaxed.u32", "ld.relaxed.cta.u32", "needs `.cta`"),
        ("add.rn.s32", "conflicting-modifier", ".rn", "add.s32", "`.rn` cannot be combined with `.s32`"),
        ("add.rn.rz.f32", "conflicting-modifier", ".rz", "add.rn.f32", "`.rz` cannot be combined with `.rn`"),
        ("add.ftz.ftz.f32", "conflicting-modifier", ".ftz", "add.ftz.f32", "written twice"),
        ("mul.s32.lo", "conflicting-modifier", ".lo", "mul.lo.s32", "out of place"),
        ("setp.lt.b32", "conflicting-modifier", ".b32", "setp.lt.u32", "`.b32` needs `.eq` or `.ne`"),
        (
            "cp.async.ca.global.shared",
            "conflicting-modifier",
            ".global",
            "cp.async.ca.shared.global",
            "out of place",
        ),
    ],
)
def test_explains_a_slip(mnemonic, code, blamed, meant, message):
    problem = isa.decode(mnemonic).problem
    assert (problem.code, mnemonic[slice(*problem.span)], problem.replacements[0]) == (code, blamed, meant)
    assert message in problem.message


def test_a_word_that_ptxas_overlooks_is_set_aside():
    decoded = isa.decode("setp.eq.pred.s32")
    assert (decoded.problem, decoded.types, decoded.ignored) == (None, ("s32",), ("pred",))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.sampled_from(sorted(table.ENTRIES)) | st.text(string.ascii_lowercase, max_size=6),
    st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=30),
)
def test_any_text_decodes_or_is_explained(name, words):
    mnemonic = ".".join((name, *words))
    decoded = isa.decode(mnemonic)
    assert bool(decoded.variants) != bool(decoded.problem)
    if problem := decoded.problem:
        assert 0 <= problem.span[0] <= problem.span[1] <= len(mnemonic)
        assert all(isa.decode(text).variants for text in problem.replacements)


def test_knows_the_instructions_in_the_toolkit_s_headers():
    """NVIDIA's inline assembly is a list of valid forms that owes nothing to the table."""
    include = cuda_extra() / "include"
    headers = [*include.glob("cuda_[bf]*.hpp"), *include.glob("cccl/cuda/__ptx/instructions/generated/*.h")]
    found = set()
    for header in headers:
        for text in re.findall(r'asm[^;"]*\(\s*((?:"[^"]*"\s*)+)', header.read_text(encoding="utf-8")):
            text = re.sub(r'"\s*"', "", text)
            found.update(re.findall(r'(?:\\t|[";{}])\s*([a-z]\w*(?:\.[\w:]+)+)(?=[ ;])', text))
    assert len(found) > 1000
    assert [text for text in sorted(found) if isa.decode(text).problem] == []
