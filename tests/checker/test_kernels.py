"""The rules for a whole kernel, and large initialisers. ptxas and NumPy are the judges."""

import os
import subprocess
import tracemalloc

import numpy as np
import pytest

import ptxsim
from ptxsim.checker.document import Document
from tests.checker.programs import assembles, codes, module, set_text
from tests.tools import program

BOUNDS = [
    "",
    ".maxntid 384",
    ".maxntid 385",
    ".reqntid 32, 16",
    ".maxntid 512 .minnctapersm 1",
    ".maxntid 128 .minnctapersm 3",
    ".maxntid 160 .minnctapersm 3",
    ".maxntid 1024 .minnctapersm 4",
    ".maxntid 32 .minnctapersm 33",
    ".minnctapersm 4",
    ".maxnreg 153",
    ".maxnreg 154",
    ".maxnreg 200 .maxntid 512",
    ".maxnreg 200 .maxntid 512 .minnctapersm 1",
    ".maxnreg 128 .maxntid 128 .minnctapersm 1",
]
REGISTERS = ".reg .b32 %f<128>, a; .reg .b64 q; .reg .pred p; mov.u64 q, %clock64; mov.u32 a, %clock;"
MATRIX = "{" + ", ".join(f"%f{number}" for number in range(128)) + "}"
GROUP = "tcgen05.relinquish_alloc_permit.cta_group::{}.sync.aligned;".format
SET = "setmaxnreg.{}.sync.aligned.u32 {};".format


def wgmma(scale="0", a="q"):
    shape, transposed = "m64n256k16.f32.f16.f16", "0, 0" if a == "q" else "0"
    return f"""{REGISTERS} setp.ne.u32 p, a, 0; wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.{shape} {MATRIX}, {a}, q, {scale}, 1, 1, {transposed};
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; st.b32 [q], %f0;"""


def entry(body, bounds="", callee="", target="sm_90a"):
    call = "call f;" * bool(callee)
    return module(
        f".visible .func f() {{ {callee} }}\n.entry k() {bounds} {{ {body} {call} }}", "8.8", target
    )


def assert_as_ptxas(text):
    target = text.split()[3]
    command = [program("ptxas"), f"-arch={target}", "-o", os.devnull, "-"]
    said = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    found = Document(text).diagnostics()
    errors = [one for one in found if one.severity == "error"]
    assert len(errors) == (said.returncode != 0), said.stderr
    if errors and "register target of" in said.stderr:
        needs = said.stderr.partition("register target of ")[2].split()[0]
        has = said.stderr.partition("Insufficient registers (")[2].partition(")")[0]
        assert f"needs {needs} registers, and a thread has {has}" in errors[0].message
    if not errors:
        assert [one.code for one in found] == ["ignored-setmaxnreg"] * ("C7508" in said.stderr)


@pytest.mark.parametrize("bounds", BOUNDS)
@pytest.mark.parametrize("body", [wgmma(), SET("dec", 136)], ids=["wgmma", "setmaxnreg"])
def test_launch_bounds(body, bounds):
    assert_as_ptxas(entry(body, bounds))


KERNELS = {
    "a in registers": entry(wgmma(a="{a, a, a, a}"), ".maxnreg 157"),
    "wgmma in a callee": entry("", ".maxntid 512", wgmma()),
    "raised too late": entry(SET("inc", 232) + wgmma(), ".maxntid 512 .minnctapersm 1"),
    "raised, then lowered": entry(SET("inc", 200) + SET("dec", 136), ".maxntid 512 .minnctapersm 1"),
    "setmaxnreg in a callee": entry("", ".maxntid 384", SET("inc", 232)),
    "tensor memory": entry(
        f"{REGISTERS} tcgen05.ld.sync.aligned.32x32b.x128.b32 {MATRIX}, [a];", ".maxntid 512", "", "sm_100a"
    ),
    "one group": entry(GROUP(2) * 2, target="sm_100a"),
    "two groups": entry(GROUP(2) + GROUP(1) * 2, target="sm_100a"),
    "two groups through a call": entry(GROUP(2), "", GROUP(1), "sm_100a"),
    "a group for each kernel": entry(GROUP(2), target="sm_100a") + f".entry j() {{ {GROUP(1)} }}",
}

CALLEE = ".func (.param .b32 r) g(.param .b32 x) { st.param.b32 [r], 1; }"
CALLS = {
    "result read after": "call (r), g, (x); L: ld.param.b32 v, [r];",
    "result read before": "bra B; A: ld.param.b32 v, [r]; ret; B: call (r), g, (x); bra A;",
    "argument read": "call (r), g, (x); ld.param.b32 v, [x];",
}
for _name, _calls in CALLS.items():
    _body = f"{{ .param .b32 r; .param .b32 x; .reg .b32 v; st.param.b32 [x], 1; {_calls} }}"
    KERNELS[_name] = module(f"{CALLEE}\n.entry k() {_body}")
    KERNELS[f"{_name}, never called"] = module(f"{CALLEE}\n.visible .func h() {_body}\n.entry k() {{ }}")


@pytest.mark.parametrize("name", KERNELS)
def test_whole_kernels(name):
    assert_as_ptxas(KERNELS[name])


def test_an_edit_to_the_bounds_reaches_the_callee():
    document = Document(entry("", ".maxntid 512", wgmma()))
    assert [one.code for one in document.diagnostics()] == ["register-limit"]
    set_text(document, entry("", ".maxntid 256", wgmma()))
    assert document.diagnostics() == []


@pytest.mark.parametrize(("scale", "count"), [("0", 0), ("p", 0), ("1", 1)])
def test_accumulators_need_a_value_only_if_they_are_surely_read(scale, count):
    assert codes(entry(wgmma(scale))) == ["uninitialized-register"] * count


def table(type_name, words, row=None, size=""):
    row = row or len(words)
    rows = ",\n".join(", ".join(words[at : at + row]) for at in range(0, len(words), row))
    copy = "mov.u32 i, %ctaid.x; cvt.u64.u32 j, i; mov.u64 a, t; add.u64 a, a, j; ld.global.u8 i, [a];"
    store = "ld.param.u64 a, [out]; add.u64 a, a, j; st.u8 [a], i;"
    entry = f".entry k(.param .u64 out) {{ .reg .b32 i; .reg .b64 a, j; {copy} {store} }}"
    return module(f".global .{type_name} t[{size}] = {{{rows}}};\n{entry}")


@pytest.mark.parametrize("row", [None, 12, 1], ids=["one line", "rows", "a column"])
@pytest.mark.parametrize(
    ("type_name", "dtype", "spell"),
    [
        ("b8", np.uint8, str),
        ("s16", np.int16, str),
        ("s32", np.int32, hex),
        ("f32", np.float32, lambda value: f"0f{np.float32(value).view(np.uint32):08X}"),
        ("f64", np.float64, repr),
    ],
)
def test_a_table_holds_its_values(type_name, dtype, spell, row):
    values = (np.random.default_rng(0).normal(size=1500) * 100).astype(int).astype(dtype)
    words = list(map(spell, values.tolist()))
    words[700] = words[700] if type_name == "f32" else f"({words[700]})"
    text, out = table(type_name, words, row), np.zeros(values.nbytes, np.uint8)
    ptxsim.loads(text).launch("k", grid=len(out), block=1, args=[out])
    assert out.tobytes() == values.tobytes() and assembles(text)


@pytest.mark.parametrize("row", [None, 12, 1], ids=["one line", "rows", "a column"])
@pytest.mark.parametrize("wrong", ["09", "1.5", "0.5f", "nothing", "0x"])
def test_a_wrong_value_in_a_table_is_found_in_its_place(wrong, row):
    document = Document(table("u32", ["17"] * 703 + [wrong] + ["17"] * 700, row))
    ((line, column, _, stop),) = (error.range for error in document.errors())
    assert document.lines[line - 1][column - 1 : stop - 1] == wrong


@pytest.mark.parametrize("widths", [[4], [4, 2, 3]], ids=["full", "short"])
def test_a_table_of_rows_holds_its_values(widths):
    rows = [[row - 7 * column for column in range(widths[row % len(widths)])] for row in range(300)]
    words = [f"{{{', '.join(map(str, row))}}}" for row in rows]
    text, out = table("s16", words, size="][4"), np.zeros(2400, np.uint8)
    ptxsim.loads(text).launch("k", grid=len(out), block=1, args=[out])
    assert out.view(np.int16).reshape(300, 4).tolist() == [[*row, 0, 0][:4] for row in rows]


@pytest.mark.parametrize("size", ["", "299][2", "300][2", "300][1", "300][2][2"])
@pytest.mark.parametrize("odd", ["{1, 2}", "{1, 2, 3}", "{1, 2.5}", "1"])
def test_a_table_of_rows_must_fit(size, odd):
    text = table("u32", ["{1, 2}"] * 150 + [odd] + ["{1, 2}"] * 149, size=size)
    assert set(codes(text)) == (set() if (size, odd) == ("300][2", "{1, 2}") else {"bad-initializer"})


def test_a_table_is_counted():
    assert codes(table("u8", ["1"] * 2000, size=2000)) == []
    assert codes(table("u8", ["1"] * 2001, size=2000)) == ["bad-initializer"]


@pytest.mark.parametrize("row", [None, 64], ids=["one line", "rows"])
def test_a_table_takes_a_few_times_the_memory_of_its_text(row):
    text = table("b8", [str(number % 251) for number in range(200_000)], row)
    ptxsim.loads(table("b8", ["1"]))
    tracemalloc.start()
    try:
        ptxsim.loads(text)
        assert tracemalloc.get_traced_memory()[1] < 15 * len(text)
    finally:
        tracemalloc.stop()
