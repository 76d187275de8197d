"""Asks ptxas about many lines of one module at once."""

import os
import re
import subprocess
from typing import NamedTuple

from ptxsim import isa

# Some instructions expand to text of ptxas's own, whose line numbers are not the file's.
_REPORT = re.compile(r"(?<!>), line (\d+); (error|fatal) *: (.*)")
_OLDEST_ARCH = 75
_EXITS = (0, 255)  # anything else is a crash


class Module(NamedTuple):
    """Valid PTX, in which the lines numbered in `trials` (from 0) are to be swapped for others."""

    lines: tuple[str, ...]
    target: isa.Target
    trials: dict[int, str]

    def text(self, indexes):
        indexes = set(indexes)
        return "".join(
            f"{self.trials[at] if at in indexes else line}\n" for at, line in enumerate(self.lines)
        )


def arch(target):
    if target.number < _OLDEST_ARCH:
        return f"compute_{_OLDEST_ARCH}"
    return f"compute_{target.rank}{target.suffix}"


def verdicts(ptxas, module, indexes=None):
    """ptxas's complaint about each trial, "" if it has none. A trial that crashes ptxas is left out."""
    pending = sorted(module.trials if indexes is None else indexes)
    found = {}
    while pending:
        command = [ptxas, f"-arch={arch(module.target)}", "-"]
        run = subprocess.run(command, input=module.text(pending), capture_output=True, text=True, check=False)
        reports = [(int(line) - 1, kind, message) for line, kind, message in _REPORT.findall(run.stderr)]
        blamed = {at: message for at, _, message in reversed(reports) if at in pending}
        found |= blamed
        pending = [at for at in pending if at not in blamed]
        if run.returncode == 0:
            return found | dict.fromkeys(pending, "")
        if blamed:  # a fatal error hides those after it, and some checks run only on an otherwise clean file
            continue
        if len(pending) == 1:
            return found | ({pending[0]: run.stderr.strip()} if run.returncode in _EXITS else {})
        half = len(pending) // 2
        return found | verdicts(ptxas, module, pending[:half]) | verdicts(ptxas, module, pending[half:])
    return found


def assembly_verdict(ptxas, module, index):
    """The same for one trial under full assembly, which is slower and refuses a little more."""
    command = [
        ptxas,
        f"-arch={arch(module.target).replace('compute', 'sm')}",
        "-O0",
        "-c",
        "-o",
        os.devnull,
        "-",
    ]
    run = subprocess.run(command, input=module.text([index]), capture_output=True, text=True, check=False)
    if run.returncode == 0:
        return ""
    without = subprocess.run(command, input=module.text([]), capture_output=True, text=True, check=False)
    return f"full assembly: {run.stderr.strip() or 'crash'}" if without.returncode == 0 else ""
