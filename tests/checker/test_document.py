"""Edits, slices and arbitrary text."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptxsim.checker.diagnostics import Range
from ptxsim.checker.document import Document
from ptxsim.program.invalid import InvalidProgram
from ptxsim.program.resolve import resolve
from tests.checker.programs import kernel, replace, set_text

TEXT = Path(__file__).with_name("sample.ptx").read_text()
LINES = TEXT.split("\n")
PIECES = [
    *'{}()[],;:<>@!|+-_#"\n\n 019\u00e9\ufeff\U0001f600',
    *("/*", "*/", "//", "\r\n", ".source_begin", ".source_end", "// warplens: ignore\n", "99999"),
    *(
        ".entry j()",
        ".func",
        ".reg .b32 %r<2>;",
        ".shared .b8 tile[49152];",
        ".target sm_70\n",
        ".version 6.0\n",
    ),
    *(
        "%r1",
        "%rd1",
        "tile",
        "twice",
        "LOOP",
        "LOOP:",
        "exit;",
        "bar.sync 0;",
        ".u64",
        ".extern ",
        "1/0",
        "0f00",
    ),
]
numbers = st.integers(0, 200)
insertions = st.lists(
    st.sampled_from(PIECES) | st.sampled_from([f"{line}\n" for line in LINES]), max_size=3
).map("".join)
edits = st.tuples(
    numbers, numbers, st.sampled_from([0, 0, 0, 0, 1, 1, 2, 9]), st.integers(0, 6), insertions, st.booleans()
)


def apply(document, line, column, height, width, text):
    line = line % len(document.lines) + 1
    column = column % (len(document.lines[line - 1]) + 1) + 1 if column % 3 else 1
    replace(document, Range(line, column, line + height, 1 if height else column + width), text)


def test_the_sample_is_clean():
    assert Document(TEXT).diagnostics() == []


@settings(max_examples=400)
@given(st.lists(edits, min_size=1, max_size=6))
def test_any_run_of_edits_gives_the_diagnostics_of_the_final_text(run):
    document = Document(TEXT)
    document.diagnostics()
    for *edit, is_checked in run:
        apply(document, *edit)
        if is_checked:
            document.diagnostics()
        else:
            next(document.check())
    assert document.diagnostics() == Document("\n".join(document.lines)).diagnostics()
    set_text(document, TEXT)
    assert document.diagnostics() == []


@given(
    st.text() | st.lists(st.sampled_from([*PIECES, *TEXT.split()]), max_size=60).map(" ".join), st.booleans()
)
def test_no_text_raises_and_every_range_lies_in_it(text, is_in_body):
    document = Document(kernel(text) if is_in_body else text)
    for diagnostic in document.diagnostics():
        line, column, end_line, end_column = diagnostic.range
        assert (1, 1) <= (line, column) <= (end_line, end_column)
        assert end_column <= len(document.lines[end_line - 1]) + 1


@given(edits)
def test_whatever_has_no_error_can_be_resolved(edit):
    document = Document(TEXT)
    apply(document, *edit[:-1])
    try:
        bodies = [function.body for function in resolve("\n".join(document.lines)).functions.values()]
    except InvalidProgram:
        assert document.errors()
    else:
        assert bodies


def test_an_edit_redoes_only_its_own_function():
    document = Document(TEXT)
    document.diagnostics()
    before = [unit.results for unit in document.module.units]
    line = LINES.index("\tadd.u32 %r2, %r1, %r1;") + 1
    replace(document, Range(line, 1, line, 1), "mov.u32 %r9, 1;\n")
    assert [one.range.line for one in document.diagnostics()] == [line]
    redone = [
        unit.function.name
        for unit, old in zip(document.module.units, before, strict=True)
        if unit.results is not old
    ]
    assert redone == ["twice"]


@pytest.mark.parametrize(
    "line", [".reg .b32 %r1, tile, LOOP, v;", ".reg .b64 %r<3>;", "tile:", "%r1:", "twice:"]
)
def test_typing_a_name_that_hides_another(line):
    document = Document(TEXT)
    number = LINES.index("\tbar.sync 0;") + 1
    for typed in [*(line[:stop] + line[-1] for stop in range(len(line))), ""]:
        document.replace_lines(number, number + 1, [typed])
        assert document.diagnostics() == Document("\n".join(document.lines)).diagnostics()


@pytest.mark.parametrize("keyword", ["function_name", "inlined_at"])
def test_a_misspelt_keyword_is_found_after_a_line_of_the_same_shape_has_passed(keyword):
    assert Document(TEXT).diagnostics() == []
    (error,) = Document(TEXT.replace(keyword, keyword[:-1])).diagnostics()
    assert error.fixes[0].edits[0].text == keyword


def test_errors_come_before_warnings_and_an_edit_ends_the_check():
    document = Document(kernel("bar.sync 16; add.u32 %r2, %r3, 1;"))
    errors, everything = ([one.code for one in found] for found in document.check() if found is not None)
    assert (errors, everything) == (["operand-value"], ["operand-value", "uninitialized-register"])
    check = document.check()
    next(check)
    replace(document, Range(1, 1, 1, 1), "\n")
    assert list(check) == []


def test_loading_in_slices_gives_the_same_document():
    numbers = ",\n".join(["1"] * 9000)
    text = kernel(f".global .u32 long[] = {{{numbers}}};\n" + "/* a\nb */ add.u32 %r2,\n%r1, %rd1;\n" * 1500)
    document = Document()
    assert len(list(document.load([*text.splitlines(keepends=True), ""]))) > 1
    assert document.diagnostics() == Document(text).diagnostics() != []


def test_the_token_under_a_cursor():
    document = Document("add.u32 %r1, [x];  ret;")
    tokens = [document.token_at(1, column) for column in range(1, 25)]
    texts = [span and span.unit.statements[span.statement].tokens[span.first] for span in tokens]
    assert texts == [
        *["add"] * 3,
        *[".u32"] * 5,
        *["%r1"] * 4,
        None,
        "[",
        "x",
        "x",
        ";",
        None,
        None,
        *["ret"] * 4,
        None,
    ]
