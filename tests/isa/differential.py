"""Compares the checker with ptxas on seeded cases: `python -m tests.isa.differential `."""

import argparse
import re
import subprocess
import sys
from collections import defaultdict, deque
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import NamedTuple

from ptxsim import isa
from ptxsim.checker.checking import find_errors
from ptxsim.checker.document import Document
from ptxsim.isa.targets import is_open
from tests.isa import generate, oracle
from tests.tools import EXAMPLES, program

LEAST_CAUGHT = 0.995
_BATCH = 300
_OLDEST_VERSION = (1, 4)  # the first whose kernels have today's parameter lists
PLATFORMS = tuple(
    (version, target)
    for target in isa.TARGETS.values()
    for version in isa.VERSIONS
    if max(target.version, _OLDEST_VERSION) <= version <= isa.LATEST_VERSION
)
_NEWEST = tuple(
    (version, isa.TARGETS[name])
    for version, names in (
        (isa.LATEST_VERSION, "sm_90a sm_100a sm_103a sm_107a sm_120a"),
        ((6, 2), "sm_70"),
        ((3, 0), "sm_20"),
    )
    for name in names.split()
)
_NAMES = (
    "_",
    "%tid.x",
    "%laneid",
    "%clock64",
    "in_global",
    "in_shared",
    "in_const",
    "in_param",
    "done",
    "nowhere",
)


class Outcome(NamedTuple):
    header: str
    statement: str
    theirs: str  # each side's complaint, or ""
    ours: str


def _kernels(statements_by_platform):
    for platform, statements in statements_by_platform.items():
        for start in range(0, len(statements), _BATCH):
            yield generate.kernel(*platform, statements[start : start + _BATCH])


def _instructions(random, count):
    """Goes round the table, so that every form has its turn."""
    forms = random.sample(generate.FORMS, len(generate.FORMS))
    return (generate.instruction(random, entry, form) for entry, form in islice(cycle(forms), count))


def table_forms(random, count, with_slips=False):
    """Each on a recent platform that the table says has it."""
    found = defaultdict(list)
    for statement, gates in _instructions(random, count):
        if homes := generate.homes(gates, _NEWEST) or generate.homes(gates, PLATFORMS)[-1:]:
            home = random.choice([home for home in homes if home[0] == homes[0][0]])
            registers = [f"%{name}" for name in generate.register_types(*home)]
            found[home].append(
                generate.slip(random, statement, registers, _NAMES) if with_slips else statement
            )
    return _kernels(found)


def table_slips(random, count):
    return table_forms(random, count, with_slips=True)


def gates(random, count):
    """Valid forms on platforms that are just old enough, just too old, or any at all."""
    platforms = tuple(
        sorted(random.sample(PLATFORMS, min(len(PLATFORMS), count // 40 + 2)), key=PLATFORMS.index)
    )
    found = defaultdict(list)
    for statement, needed in _instructions(random, count):
        if random.random() < 0.03:
            register = isa.special(
                random.choice([name for name in isa.SPECIAL_NAMES if "percta" not in name])
            )
            statement = f"mov.{'v4.' * register.is_vector}{register.type} %{register.type}, {register.name};"
            statement = (
                statement.replace("%u32,", "{%u32, %u32, %u32, %u32},") if register.is_vector else statement
            )
            needed = (register.gate or "1.0",)
        closed = {
            platform: sum(not is_open(gate, *platform) for gate in needed)
            for platform in random.sample(platforms, min(12, len(platforms)))
        }
        wanted = random.choice((0, 1, 1))
        found[min(closed, key=lambda platform: abs(closed[platform] - wanted))].append(statement)
    return _kernels(found)


def real_slips(random, count, texts):
    """Slips in compiler output, whose registers and variables are the ones slipped in."""
    for text in cycle(texts):
        lines = tuple(text.splitlines())
        target = isa.target(re.search(r"^\.target (\w+)", text, re.MULTILINE)[1])
        candidates = [
            at
            for at, line in enumerate(lines)
            if re.fullmatch(r"\s*(@\S+\s+)?[a-z][\w.:]+\s[^;:]*;\s*", line)
        ]
        trials = {}
        for at in random.sample(candidates, min(count, _BATCH, len(candidates) // 2)):
            nearby = "\n".join(line for line in lines[max(0, at - 30) : at + 30] if ".reg" not in line)
            registers = sorted(set(re.findall(r"%[a-z]+\d+\b", nearby))) or ["%r1"]
            names = ["_", "%tid.x", "nowhere", *re.findall(r"\$L__BB\w+|\b\w+_param_\d+", nearby)[:3]]
            trials[at] = generate.slip(random, lines[at], registers, names)
        yield oracle.Module(lines, target, trials)
        if (count := count - len(trials)) <= 0:
            return


def complaints(module, indexes):
    """The checker's errors by line, from 0, before those with one cause are merged."""
    findings = []
    deque(find_errors(Document(module.text(indexes)).module, findings), maxlen=0)
    errors = (
        finding for finding in reversed(findings) if (finding.severity or finding.rule.severity) == "error"
    )
    return {error.place.range.line - 1: f"{error.rule.code}: {error.message}" for error in errors}


def compare(ptxas, modules):
    outcomes = []
    for module in modules:
        theirs = oracle.verdicts(ptxas, module)
        ours = complaints(module, theirs)
        for at in ours.keys() & theirs.keys():
            theirs[at] = theirs[at] or oracle.assembly_verdict(ptxas, module, at)
        header = " ".join(line for line in module.lines[:40] if line.startswith((".version", ".target")))
        outcomes += [
            Outcome(header, module.trials[at], theirs[at], ours.get(at, "")) for at in sorted(theirs)
        ]
    return outcomes


def false_errors(outcomes):
    return [outcome for outcome in outcomes if outcome.ours and not outcome.theirs]


def misses(outcomes):
    return [outcome for outcome in outcomes if outcome.theirs and not outcome.ours]


def share_caught(outcomes):
    return 1 - len(misses(outcomes)) / max(1, sum(bool(outcome.theirs) for outcome in outcomes))


def example_texts():
    return [path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.glob("*/*.ptx"))]


def _compiled_texts():
    source = Path(__file__).with_name("library_calls.cu")
    for arch in ("sm_80", "sm_90a"):
        command = [program("nvcc"), "-ptx", f"-arch={arch}", "-o", "-", source]
        yield subprocess.run(command, capture_output=True, text=True, check=True).stdout


def main():
    parser = argparse.ArgumentParser(description="Compares the checker with ptxas.")
    parser.add_argument("files", nargs="*", type=Path, help="more PTX to make slips in")
    parser.add_argument("--cases", type=int, default=40_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    random, eighth = Random(options.seed), options.cases // 8
    texts = [
        *example_texts(),
        *_compiled_texts(),
        *(path.read_text(encoding="utf-8") for path in options.files),
    ]
    sources = {
        "Forms of the table": table_forms(random, eighth),
        "Slips in those forms": table_slips(random, 3 * eighth),
        "Versions and targets": gates(random, eighth),
        "Slips in compiler output": real_slips(random, 3 * eighth, texts),
    }
    results = {title: compare(program("ptxas"), modules) for title, modules in sources.items()}
    results["All"] = everything = [outcome for outcomes in results.values() for outcome in outcomes]
    for label, outcomes in (("missed", misses(everything)), ("false error", false_errors(everything))):
        for outcome in outcomes:
            print(f"{label}: {outcome.header}: {outcome.statement}\n    {outcome.theirs or outcome.ours}")
    print("\n| Cases | Count | ptxas refuses | Missed | Caught | False errors |\n|" + " --- |" * 6)
    for title, outcomes in results.items():
        refused = sum(bool(outcome.theirs) for outcome in outcomes)
        cells = (
            len(outcomes),
            refused,
            len(misses(outcomes)),
            f"{share_caught(outcomes):.2%}",
            len(false_errors(outcomes)),
        )
        print(f"| {title} | {' | '.join(map(str, cells))} |")
    sys.exit(bool(false_errors(everything)) or share_caught(everything) < LEAST_CAUGHT)


if __name__ == "__main__":
    main()
