"""Damages small PTX files at random, edit by edit, and checks, repairs and resolves each.

python -m tests.fuzz.fuzz_ptx [SECONDS [SEED]]

A finding is an exception, a slow answer, a range outside the text, diagnostics that differ from those of the
same text opened afresh, or a file without errors that cannot be resolved. Its text is kept in a folder that
is printed.
"""

import faulthandler
import itertools
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

from ptxsim.checker import rules
from ptxsim.checker.diagnostics import Range
from ptxsim.checker.document import Document
from ptxsim.program.resolve import resolve
from ptxsim.syntax.tokens import columns, tokenize
from tests.checker import test_verdicts, test_warnings
from tests.checker.programs import example, kernel, replace
from tests.tools import EXAMPLES, ROOT

SLOW_SECONDS = 3
HUNG_SECONDS = 60
LARGEST_SEED = 6000  # characters

NUMBERS = [0, 1, 3, 256, 2**31, 2**32, 2**63, 2**64 - 1, 2**64, 10**30, "9" * 5000, "-1", "09", "0x", "1e999"]
PIECES = [*'{}()[],;:<>=@!|+-_#"\n\r\0\\\u00e9\ufeff\U0001f600', "/*", "*/", "//", "<0>", "[]", "[0]", "%r01"]


def seeds():
    """In groups, each as likely as the others."""
    files = [*EXAMPLES.rglob("*.ptx"), *(ROOT / "tests" / "checker").rglob("*.ptx")]
    texts = [path.read_text(encoding="utf-8") for path in sorted(files)]
    bodies = itertools.chain(test_warnings.QUIET, *test_warnings.WARNED.values())
    return [
        [text for text in texts if len(text) < LARGEST_SEED],
        [(ROOT / "tests" / "checker" / "sample.ptx").read_text()],
        [example(rule) for rule in (*rules.errors(), *rules.warnings())],
        [kernel(body).replace("; ", ";\n") for body in bodies],
        [case.values[0] for case in test_verdicts.listed()],
    ]


def mutate(document, rng, lines, tokens):
    line = rng.randrange(len(document.lines)) + 1
    start, stop = rng.choice(columns(document.lines[line - 1]) or [(0, 0)])
    token, before = Range(line, start + 1, line, stop + 1), Range(line, start + 1, line, start + 1)
    own = tokenize(rng.choice(document.lines)) or [""]
    where, text = rng.choice(
        [
            (token, ""),
            (token, rng.choice(own)),
            (token, rng.choice(tokens)),
            (token, str(rng.choice(NUMBERS))),
            (token, rng.choice(PIECES)),
            (before, rng.choice(PIECES)),
            (before, f"{rng.choice(tokens)} "),
            (before, rng.choice(PIECES) * rng.choice((2, 150, 600))),
            (Range(line, 1, line, 1), f"{rng.choice(own)}:\n"),
            (Range(line, 1, line, 1), f"{rng.choice(document.lines)}\n"),
            (Range(line, 1, line, 1), f"{rng.choice(lines)}\n"),
            (Range(line, 1, line + rng.choice((1, 1, 4)), 1), ""),
        ]
    )
    replace(document, where, text)


def examine(document):
    """Returns the fixes on offer."""
    text, found = "\n".join(document.lines), document.diagnostics()
    afresh = Document(text).diagnostics()
    assert found == afresh, set(found) ^ set(afresh)
    fixes = [fix for one in found for fix in one.fixes]
    parts = [
        *found,
        *(note for one in found for note in one.related),
        *(edit for fix in fixes for edit in fix.edits),
    ]
    for line, column, end_line, end_column in (part.range for part in parts):
        assert (1, 1) <= (line, column) <= (end_line, end_column)
        assert end_column <= len(document.lines[end_line - 1]) + 1
    if all(one.severity != "error" for one in found):
        for function in resolve(text).functions.values():
            assert function.body
    return fixes


def play(document, rng, lines, tokens):
    fixes = examine(document)
    for _ in range(rng.randint(1, 6)):
        if fixes and rng.random() < 0.5:
            for edit in sorted(rng.choice(fixes).edits, reverse=True):
                replace(document, *edit)
        else:
            mutate(document, rng, lines, tokens)
        fixes = examine(document) if rng.random() < 0.8 else []


def main(seconds=60.0, seed=0):
    """Returns the number of distinct findings. `seconds` is CPU time."""
    groups = seeds()
    lines = sorted({line for group in groups for text in group for line in text.split("\n")})
    tokens = sorted({token for line in lines for token in tokenize(line)})
    findings, deadline, rounds = {}, time.process_time() + seconds, 0
    folder = Path(tempfile.mkdtemp(prefix="fuzz-ptx-"))
    while (start := time.process_time()) < deadline:
        rounds += 1
        rng = random.Random(f"{seed} {rounds}")
        document = Document(rng.choice(rng.choice(groups)))
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
        try:
            play(document, rng, lines, tokens)
            assert time.process_time() - start < SLOW_SECONDS, "slow"
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            if findings.setdefault((place.filename, place.lineno), rounds) == rounds:
                path = folder / f"{rounds}.ptx"
                path.write_text("\n".join(document.lines), encoding="utf-8")
                print(f"{path}\n{traceback.format_exc(-3)[:1200]}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    print(f"{rounds:,} runs of edits, {len(findings)} findings")
    return len(findings)


if __name__ == "__main__":
    sys.exit(bool(main(*map(float, sys.argv[1:2]), *map(int, sys.argv[2:3]))))
