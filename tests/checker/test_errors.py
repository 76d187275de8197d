"""Where each error points, and what its fix writes. A `//^^^ code` row marks the line above it."""

import re
from itertools import product
from pathlib import Path

import pytest

from ptxsim.checker.document import Document
from ptxsim.syntax.tokens import columns
from tests.checker.programs import assembles, codes, fixed, kernel, module

CASES = Path(__file__).with_name("cases")


def error_count(document):
    """A declaration with no name gets a warning, and its users the error."""
    return sum("declares no name" not in one.message for one in document.errors())


def assert_marked(text):
    expected, line = [], 0
    for number, row in enumerate(text.splitlines(), 1):
        if found := re.fullmatch(r"//\s*(\^+) ([\w-]+)", row):
            expected.append((line, found.start(1) + 1, line, found.end(1) + 1, found[2]))
        else:
            line = number
    assert [(*one.range, one.code) for one in Document(text).errors()] == expected


def test_each_error_is_on_its_own_tokens():
    assert_marked(
        kernel("""
  add.s32 %r2, %r1, %rd1;
//                  ^^^^ operand-type
  ld.globl.u32 %r2, [%rd1];
//  ^^^^^^ unknown-modifier
  @%p1 mull.lo.u32 %r2, %r1, 3;
//     ^^^^ unknown-opcode
  ld.global.v2.u32 {%r2, %x3}, [%rd1 + 1/0];
//                       ^^^ unknown-name
//                                     ^^^ bad-constant
  add.u32 %r2, %r1, %r1, %r1;
//                       ^^^ operand-count
  mov.u32 %r2, 1; mov.u32 /* a */ %r9, 1;
//                                ^^^ register-out-of-range
  st.global.u32
      [%r1], %r1;
//     ^^^ narrow-address
  bra NOWHERE;
//    ^^^^^^^ unknown-name
""")
    )


def test_a_broken_statement_costs_one_error_and_spares_its_neighbours():
    assert_marked(
        kernel("""
  add.u32 %r2, %r1, 1
//                  ^ missing-semicolon
  exit
//^^^^ missing-semicolon
  .loc 1 2 3
  add.u32 %r2, %r1,
//                ^ syntax-error
  mul.lo.u32 %r2, %r1, %rd1;
//                     ^^^^ operand-type
  ld.global.u32 %r2, [%rd1
//                    ^^^^ syntax-error
  ld.global.v2.u32 {%r2 %r3}, [%rd1];
//                      ^^^ syntax-error
  .reg .b32 %q<4;
//              ^ syntax-error
  .rge .b32 t;
//^^^^ syntax-error
  add.u32 %q1, t, 1;
  call.uni (%r1),
     f g,
//     ^ syntax-error
     (
     %r2
     );
  { mov.u32 %r2, 1 }
//               ^ missing-semicolon
  bra NEXT
//    ^^^^ missing-semicolon
NEXT:
""")
    )


def test_a_broken_header_still_declares_its_names():
    assert_marked(
        module("""
.func f(
  .param .u32 a
  .param .u32 b
//^^^^^^ syntax-error
)
{
  .reg .b32 r;
  ld.param.u32 r, [b];
}
.visible .entyr k(.param .u32 n)
//       ^^^^^^ syntax-error
{
  .reg .b32 r;
  ld.param.u32 r, [n];
  call f, (r, r);
}""")
    )


def test_a_missing_or_extra_brace_stays_within_its_function():
    assert_marked(
        module("""
.func first()
  {
//^ unbalanced-brace
  ret;
.extern .func helper();
.visible .global .u32 count;
.func second()
{
  .reg .b32 r;
  }
//^ unbalanced-brace
  ld.global.u32 r, [count];
}
.entry third()
//           ^ syntax-error
  call helper;
}""")
    )


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("mull.lo.u32 %r2, %r1, 3;", "mul.lo.u32 %r2, %r1, 3;"),
        ("mov.u32 %r2, %tdi.x;", "mov.u32 %r2, %tid.x;"),
        ("mov.u64 %rd2, %dr1;", "mov.u64 %rd2, %rd1;"),
        ("mov.u32 %r2, r1;", "mov.u32 %r2, %r1;"),
        ("mov.u64 %rd2, tabel;", "mov.u64 %rd2, table;"),
        ("bra Done; DONE:", "bra DONE; DONE:"),
        ("ld.global.u32 %r2, [%rd1-4];", "ld.global.u32 %r2, [%rd1+-4];"),
        ("ld.global.u32 %r2, [%rd1;", "ld.global.u32 %r2, [%rd1];"),
        ("add.u32 %r2 %r1, 1;", "add.u32 %r2, %r1, 1;"),
        ("add.u32 %r2,, %r1, 1;", "add.u32 %r2, %r1, 1;"),
        ("$L1\nbra.uni $L1;", "$L1:\nbra.uni $L1;"),
        ("add.u32 %r2, %r1 }, 1;", "add.u32 %r2, %r1 , 1;"),
        (".reg .b32 {t;", ".reg .b32 t;"),
        ("exit;;", "exit;"),
        ("exit;\0", "exit;"),
        ("ADD.U32 %r2, %r1, 1;", "add.u32 %r2, %r1, 1;"),
        ("st.global.u32 %r1, [%rd1+4];", "st.global.u32 [%rd1+4], %r1;"),
        ("ld.global.u32 %r2, %rd1+4;", "ld.global.u32 %r2, [%rd1+4];"),
        ("ld.shared.u32 %r2, [g];", "ld.global.u32 %r2, [g];"),
        ("add.f32 %f1, %f1, -0x10;", "add.f32 %f1, %f1, -16.0;"),
        ("div.f32 %f1, %f1, %f2;", "div.rn.f32 %f1, %f1, %f2;"),
        ("sin.f32 %f1, %f1;", "sin.approx.f32 %f1, %f1;"),
        ("shfl.down.b32 %r2, %r1, 1, 31;", "shfl.sync.down.b32 %r2, %r1, 1, 31, 0xffffffff;"),
        ("$L1\nexit;", "$L1:\nexit;"),
        ("ld.global.u32 %r2 [%rd1];", "ld.global.u32 %r2, [%rd1];"),
        ("mov.f32 %f1, -0f3F800000;", "mov.f32 %f1, 0fBF800000;"),
        (".reg .bf16 h;", ".reg .b16 h;"),
        ("ld.global.u32 %r2, %rd1+8];", "ld.global.u32 %r2, [%rd1+8];"),
        ("ld.global.v2.u32 %r2, %r3}, [%rd1];", "ld.global.v2.u32 {%r2, %r3}, [%rd1];"),
        ("add.32 %r2, %r1, 1;", "add.u32 %r2, %r1, 1;"),
        ("and.32 %r2, %r1, 1;", "and.b32 %r2, %r1, 1;"),
        (".reg .32 t;", ".reg .u32 t;"),
        (".u32 a, b;", ".reg .u32 a, b;"),
        (".shared .aliign 4 .b8 s[4];", ".shared .align 4 .b8 s[4];"),
        ("setplt.u32 %p1, %r1, 1;", "setp.lt.u32 %p1, %r1, 1;"),
        ("ld.globalu32 %r2, [%rd1];", "ld.global.u32 %r2, [%rd1];"),
        ("ld.global.2v.u32 {%r2, %r3}, [%rd1];", "ld.global.v2.u32 {%r2, %r3}, [%rd1];"),
        (".reg .u32 tab; neg.s32 tabl, 1;", ".reg .u32 tab; neg.s32 tab, 1;"),
        (
            ".reg .u32 sum; mov.u32 smu, 1; neg.s32 smu, smu;",
            ".reg .u32 sum; mov.u32 sum, 1; neg.s32 sum, sum;",
        ),
        ("mov.u64 %rdd2, 1; neg.s64 %rd3, %rdd2;", "mov.u64 %rd2, 1; neg.s64 %rd3, %rd2;"),
        ("mov.u32 %r2, %ctiad.x; mov.u32 %r3, %ctiad.y;", "mov.u32 %r2, %ctaid.x; mov.u32 %r3, %ctaid.y;"),
        ("mov.u32 %r2, 1+2)*3;", "mov.u32 %r2, (1+2)*3;"),
        (".shard .u32 s;", ".shared .u32 s;"),
        ("{ .reg .b32 q<2>; add.u32 q2, q7, q3; }", "{ .reg .b32 q<8>; add.u32 q2, q7, q3; }"),
        ("mov.u32\u00a0%r2, 1;", "mov.u32 %r2, 1;"),
        ("mov.u32 %r2, \u22121;", "mov.u32 %r2, -1;"),
    ],
)
def test_the_first_fix_writes_what_was_meant(wrong, right):
    (error,) = Document(kernel(wrong)).errors()
    assert fixed(kernel(wrong), error.fixes[0]) == kernel(right)
    assert assembles(kernel(right))


@pytest.mark.parametrize(
    "body", ["add.u32 %r2, , 1;", "mov.u32 , 3;", ".u32 %r2, 1;", ".u32 %r2, %r1;", "mov.u32 %r2, %r1.;"]
)
def test_a_fix_that_would_leave_the_statement_wrong_is_not_offered(body):
    (error,) = Document(kernel(body)).errors()
    assert all(assembles(fixed(kernel(body), fix)) for fix in error.fixes)


@pytest.mark.parametrize(
    ("wrong", "mended"),
    [
        ("add.u32 %r2 %r1, %rd1;", ["add.u32 %r2, %r1, %rd1;"]),
        ("addd.u32 %r2,, %r1, 1;", ["addd.u32 %r2, %r1, 1;"]),
        ("newer.b32 %r2, [%rd1;", ["newer.b32 %r2, [%rd1];"]),
        ("mov.u32 %r2, 1+2+3);", ["mov.u32 %r2, (1+2+3);", "mov.u32 %r2, 1+2+3;"]),
        ("mov.b64 %fd2, 1; mov.b64 %fd1, 2;", ["mov.b64 %rd2, 1; mov.b64 %fd1, 2;"]),
        (".reg .f32 maxx; max.f32 %f1, max, 0.0;", [".reg .f32 maxx; max.f32 %f1, maxx, 0.0;"]),
    ],
)
def test_a_fix_mends_its_own_mistake_alone(wrong, mended):
    (error,) = Document(kernel(wrong)).errors()
    assert [fixed(kernel(wrong), fix) for fix in error.fixes] == list(map(kernel, mended))


def test_a_misspelt_name_is_mended_only_where_the_right_one_is_visible():
    text = kernel("{ .reg .u32 sum; neg.s32 @, @; /* smu */ } neg.s32 smu, 1;")
    text += ".func f() { .reg .u32 sum; neg.s32 smu, 1; }\n"
    wrong = text.replace("@", "smu")
    assert fixed(wrong, Document(wrong).errors()[0].fixes[0]) == text.replace("@", "sum")


def test_a_target_that_is_too_old_is_one_error_whose_fix_raises_target_and_version():
    body = ".reg .b16 h;\n" + "fma.rn.bf16 h, h, h, h;\n" * 100
    functions = f".func f() {{ {body} }}\n.func g() {{ {body} }}"
    (error,) = Document(module(functions, "6.5", "sm_75")).errors()
    assert (error.code, len(error.related)) == ("target-too-old", 1 + 199)
    assert fixed(module(functions, "6.5", "sm_75"), error.fixes[0]) == module(functions, "7.0", "sm_80")


@pytest.mark.parametrize(
    "body",
    [
        "add.u32 %r2, %r1",
        "add.u32 %r2, ; %r1, 1;",
        "mov ;.u32 %r2, 1;",
        "mov.u32 %r2, } %r1;",
        "mov.u32 %r2, %r1q",
        "@ bra L; L:",
        "{ exit;\n,\nexit;",
        ".reg .u32 ;\nmov.u32 t, 1;",
        ".reg .b16 %rs3>;\nmov.b16 %rs1, %rs2;",
        ".reg .u32 countq\nmov.u32 count, 1;",
        ".reg .v3 .f32 v;\nmov.f32 v.x, v.y;",
        "bra DONE;\n:",
        "bra DONE;\nDONE(\nmov.u32 %r2, 1;",
    ],
)
def test_one_slip_is_one_error(body):
    assert error_count(Document(kernel(body))) == 1


@pytest.mark.parametrize(
    "body",
    [
        "add.u32 %r2, %rd1, 1",
        "add.u32 %r2, %rd1, 1; add.u32 %r2 %r1, 1;",
        "exit;;\nmov.u32 t, 1;",
        ".reg .u32 ;\nmov.u32 t, u;",
        "add.u32 %r2 %r1, 1;\n{",
    ],
)
def test_two_mistakes_are_two_errors(body):
    assert error_count(Document(kernel(body))) == 2


def test_few_slips_of_one_token_give_several_errors():
    document = Document(Path(__file__).with_name("sample.ptx").read_text())
    counts = []
    for number, line in enumerate(list(document.lines), 1):
        for (start, stop), slip in product(columns(line), ("", ";")):
            document.replace_lines(number, number + 1, [line[:start] + slip + line[stop:]])
            counts.append(error_count(document))
        document.replace_lines(number, number + 1, [line])
    assert sum(count > 1 for count in counts) < len(counts) * 0.06


def test_an_undeclared_range_is_one_error():
    (error,) = Document(kernel("mov.b16 %rs1, 1; mov.b16 %rs2, %rs1;")).errors()
    assert (error.code, len(error.related)) == ("unknown-name", 2)


def test_what_the_table_lacks_is_a_warning_in_a_newer_version():
    text = kernel("frobnicate.u32 %r2, %r1; ld.tepid.u32 %r3, [%rd1]; st.u32 [%rd1], %r2;", "9.9", "sm_130")
    assert [one.severity for one in Document(text).diagnostics()] == ["warning"] * 3


def test_the_end_mark_of_a_dos_file_is_a_blank():
    text = kernel("") + "\x1a"
    assert assembles(text) and codes(text) == []


def test_optix_calls_need_no_declaration():
    assert codes(kernel("call (%r2), _optix_get_launch_index_x, (); st.u32 [%rd1], %r2;")) == []


def test_old_ptx_keeps_what_its_own_assembler_took():
    text = """.version 1.4
.target sm_10, map_f64_to_f32
.reg .u32 %ra<17>;
.tex .u64 t;
.entry k(.param .u32 p) { .reg .u32 %r<2>; ld.param.u32 %r1, [p]; st.global.u32 [%r1], %ra1; exit; }
@@DWARF .section .debug_pubnames, "", @progbits
@@DWARF .byte 0x2b, 0x00
"""
    assert codes(text) == []


@pytest.mark.parametrize("path", sorted(CASES.glob("*.ptx")), ids=lambda path: path.stem)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_cases_from_bug_reports(path, line_end):
    lines = path.read_text(encoding="utf-8").splitlines()
    marks = (re.search(r"// (error|warning):", line) for line in lines)
    expected = [(number, mark[1]) for number, mark in enumerate(marks, 1) if mark]
    assert [
        (one.range.line, one.severity) for one in Document(line_end.join(lines)).diagnostics()
    ] == expected


def test_nesting_up_to_the_limit_is_read():
    assert codes(kernel("{" * 400 + f"mov.u32 %r2, {'(' * 90}1{')' * 90};" + "}" * 400)) == []


@pytest.mark.parametrize(
    "body", ["{" * 20_000 + "}" * 20_000, f"mov.u32 %r2, {'(' * 20_000}1{')' * 20_000};"]
)
def test_nesting_past_the_limit_is_one_error(body):
    assert codes(kernel(body)) == ["too-deep"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f".reg .b32 q<{10**12}>; mov.u32 q999999999, 1;", []),
        (f"T: .branchtargets L<{10**12}>;", ["unknown-name"]),
        (f".shared .u8 s{'[99999]' * 1000}; st.shared.u8 [s+-1], 0;", ["size-limit", "out-of-bounds"]),
    ],
    ids=["registers", "labels", "dimensions"],
)
def test_huge_sizes(body, expected):
    assert codes(kernel(body)) == expected
