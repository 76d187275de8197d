"""The backward walk over an edited function, against a forward search of the same random program."""

import random

import pytest

from ptxsim.checker.document import Document
from ptxsim.checker.model import flow_index
from ptxsim.editing import reaching
from ptxsim.editing.names import name_at

HEAD = [".entry k() {", ".reg .b32 %r<3>; .reg .pred %p;", "table: .branchtargets L0, L1;"]
USE = "st.shared.u32 [%r1], %r1;"


def random_line(rng):
    write, label = rng.choice(["mov.u32 %r1, 0;", "neg.s32 %r01, %r1;"]), f"L{rng.randrange(6)}"
    others = ["mov.u32 %r2, %r1;", "ret;", "@%p ret;", "brx.idx %r2, table;"]
    return rng.choice([USE, USE, write, f"@%p {write}", f"bra {label};", f"@%p bra {label};", *others])


def reached_from(lines, write):
    def successors(at):
        words = lines[at].strip(";").split()
        targets = ["L0", "L1"] if "brx.idx" in words else words[-1:] * ("bra" in words)
        falls = words[0] not in ("bra", "ret", "brx.idx", "}")
        return [lines.index(f"{target}:") for target in targets] + [at + 1] * falls

    found = successors(write)
    for at in found:
        if not lines[at].startswith(("mov.u32 %r1", "neg")):
            found += [one for one in successors(at) if one not in found]
    return found


def answer(document, line):
    use = document.token_at(line + 1, len(USE) - 2)
    return [write.range.line - 1 for write in reaching.reaching_writes(use, name_at(use))]


@pytest.mark.parametrize("seed", range(6))
def test_answers_follow_edits(seed, monkeypatch):
    monkeypatch.setattr(flow_index, "_PIECE", 4)
    rng = random.Random(seed)
    body = [random_line(rng) for _ in range(30)] + [f"L{number}:" for number in range(6)]
    document = Document("\n".join([*HEAD, *rng.sample(body, len(body)), "}"]))
    for _ in range(40):
        first = rng.randrange(len(HEAD), len(document.lines))
        old = document.lines[first:-1][: rng.choice([0, 1, 3, 12])]
        new = [random_line(rng) for _ in range(rng.choice([0, 1, 3, 12]))]
        document.replace_lines(first + 1, first + 1 + len(old), new + [one for one in old if one[0] == "L"])
        lines = document.lines
        writes = {
            at: reached_from(lines, at) for at, one in enumerate(lines) if "%r1, 0" in one or "neg" in one
        }
        for use in (at for at, one in enumerate(lines) if one == USE):
            assert answer(document, use) == [write for write in writes if use in writes[write]]


@pytest.mark.parametrize("last", ["ret;", "mov.u32 %r1, 1;"], ids=["one write", "two"])
def test_a_write_is_found_over_a_thousand_blocks(last):
    blocks = [line for number in range(1000) for line in (f"bra L{number};", f"L{number}:")]
    lines = [*HEAD, "mov.u32 %r1, 0;", *blocks, USE, last, "}"]
    assert answer(Document("\n".join(lines)), lines.index(USE)) == [len(HEAD)]
