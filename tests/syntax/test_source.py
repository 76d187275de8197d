import os
import subprocess
import sys

from hypothesis import given
from hypothesis import strategies as st

from ptxsim.syntax.reader import Reader
from ptxsim.syntax.source import Source, split_lines
from ptxsim.syntax.tokens import tokenize

LINES = [
    "add.s32 %r1, %r2, 10;",
    "ld.global.v2.f32 {a1, b2}, [c+16]; // 3",
    ".b8 1,2,3,4,5",
    "L10:",
    "ex2.approx.f32 a, 0f3F800000;",
    ".reg .b32 %r<10>;",
    "mov.f64 a, 1.5e10;",
    ".loc 1 20 3",
    "ld.const[1].b32 a, [b];",
    "@%p1 bra L1",
    ", 3",
]


def read(text):
    return Source().replace(0, 0, split_lines(text))


def described(statement):
    return statement.shape.kind, statement.shape.mnemonic, statement.tokens, statement.shape.tree


@st.composite
def with_other_digits(draw):
    line = draw(st.sampled_from(LINES))
    return "".join(draw(st.sampled_from(f"{one}{one}06")) if one.isdigit() else one for one in line)


@given(st.lists(with_other_digits(), max_size=30))
def test_cutting_by_layout_agrees_with_reading_token_by_token(lines):
    reader, expected, line = Reader(lines), [], 0
    while line < len(lines):
        reader.go_to(line)
        while not reader.at_line_end:
            expected.append(described(reader.read()))
        line = reader.line + 1
    assert list(map(described, read("\n".join(lines)).statements)) == expected


@given(
    st.lists(st.sampled_from([*tokenize(" ".join(LINES[:1] + LINES[2:])), *"\n\n{}();=", ".entry", ".func"]))
)
def test_every_token_belongs_to_exactly_one_statement(tokens):
    found = [token for statement in read(" ".join(tokens)).statements for token in statement.tokens]
    assert found == [token for token in tokens if token != "\n"]


def test_statements_may_share_a_line_or_span_several():
    change = read(".entry k()\n{ L: ret; call\n f; /* }\n */ }")
    kinds = [statement.shape.kind for statement in change.statements]
    assert list(zip(kinds, change.lines, strict=True)) == [
        ("definition", 0), ("label", 1), ("instruction", 1), ("instruction", 1), ("close", 3),
    ]  # fmt: skip


def imports_lark(cache):
    script = "import sys, ptxsim.syntax.parser as p; assert p.accepts(['}']); print('lark' in sys.modules)"
    environment = os.environ | {"WARPLENS_CACHE_DIR": str(cache)}
    return (
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).strip() == "True"
    )


def test_the_tables_are_built_once_and_again_when_damaged(tmp_path):
    assert imports_lark(tmp_path)
    assert not imports_lark(tmp_path)
    (entry,) = tmp_path.glob("*/*")
    entry.write_bytes(entry.read_bytes()[:-100])
    assert imports_lark(tmp_path)
    assert imports_lark(entry)  # a file, so no cache can be made there
