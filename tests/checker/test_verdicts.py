"""ptxas is the judge of directives, declarations, scopes and calls."""

from itertools import product
from pathlib import Path

import pytest

from ptxsim.checker.document import Document
from tests.checker.programs import assembles, kernel, module


def listed():
    for line in Path(__file__).with_name("verdicts.txt").read_text().splitlines()[2:]:
        if line.startswith("["):
            place, *header = line.strip("[]").split()
        elif line:
            text = line.replace("\\n", "\n")
            wrap = {"module": module, "body": kernel, "file": lambda text, *_: f"{text}\n"}[place]
            yield pytest.param(wrap(text, *(header or ["9.0", "sm_90"])), id=line)


def calls():
    formals = [
        ".param .b32 a",
        ".param .f32 a",
        ".reg .u32 a",
        ".param .align 4 .b8 a[4]",
        ".param .align 4 .b8 a[]",
    ]
    declared = [
        ".param .u32 x",
        ".param .b64 x",
        ".param .align 8 .b32 x",
        ".param .align 4 .b8 x[8]",
        ".param .b32 x[1]",
    ]
    declared += [".param .b8 x[4]", ".local .b32 x", ".reg .f32 x", ".reg .b64 x"]
    actuals = [*((f"{one};", "x") for one in declared), ("", "1"), ("", "1.0"), ("", "own")]
    for formal, (declaration, actual) in product(formals, actuals):
        text = (
            f".func g({formal}) {{ret;}} .entry k(.param .b32 own) {{{declaration} call g, ({actual}); ret;}}"
        )
        yield pytest.param(module(text), id=f"{formal} <- {declaration} {actual}")


@pytest.mark.parametrize("text", [*listed(), *calls()])
def test_one_error_if_ptxas_refuses_and_none_if_it_accepts(text):
    errors = [one.message for one in Document(text).diagnostics() if one.severity == "error"]
    assert len(errors) == (0 if assembles(text) else 1), errors
