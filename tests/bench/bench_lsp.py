"""The language server over stdio, on fresh nvcc output. Needs Linux.

python -m tests.bench.bench_lsp [--cpu] [FILE.ptx...]

Times are by the clock, as an editor sees them. On a busy machine, `--cpu` counts the server's CPU time.
"""

import random
import re
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

from tests.bench.bench_check import ARCH, inputs, process
from tests.lsp.wire import Wire, at, resident_bytes
from tests.tools import WARPLENS, program

URI = "file:///bench.ptx"
EMPTY_SERVER = "from pygls.lsp.server import LanguageServer; LanguageServer('empty', '0').start_io()"
PLACES = 100
SCREEN = 60  # lines


class TimedWire(Wire):
    counts_cpu = False

    @property
    def _cpu_clock(self):
        """What `clock_getcpuclockid` gives."""
        return ~self.process.pid << 3 | 2

    def now(self):
        return time.clock_gettime(self._cpu_clock if self.counts_cpu else time.CLOCK_MONOTONIC)

    def wait_until_idle(self):
        before = None
        while before != (before := time.clock_gettime(self._cpu_clock)):
            time.sleep(0.5)

    def timed(self, action, *arguments):
        start = self.now()
        action(*arguments)
        return self.now() - start


def percentile_95(times):
    return statistics.quantiles(times, n=20)[-1]


def start_up():
    def once(command):
        with TimedWire(command) as wire:
            return wire.timed(wire.initialize)

    rounds = [(once([*WARPLENS, "lsp"]), once([sys.executable, "-c", EMPTY_SERVER])) for _ in range(15)]
    ours, empty = map(min, zip(*rounds, strict=True))
    return f"`initialize`: {ours:.3f} s; an empty pygls server: {empty:.3f} s ({ours / empty:.2f}x)."


class Session:
    def __init__(self, wire, text):
        self.wire, self.lines, self.version = wire, text.split("\n"), 0
        self.random = random.Random(1)
        self.instructions = [
            number for number, line in enumerate(self.lines) if re.match(r"\t[a-z].*%.*;", line)
        ]

    def edit(self, line, start, end, text, lines=0):
        self.version += 1
        self.wire.edit(URI, self.version, line, start, end, text, lines)

    def place(self):
        """Any word of a random instruction: its opcode, a register, a number or a name."""
        line = self.random.choice(self.instructions)
        return line, self.random.choice(list(re.finditer(r"[\w%$]+", self.lines[line]))).start() + 1

    def ask(self, method, line, column):
        screen = {"start": {"line": line, "character": 0}, "end": {"line": line + SCREEN, "character": 0}}
        reply = self.wire.ask(f"textDocument/{method}", {**at(URI, line, column), "range": screen})
        assert "error" not in reply, reply

    def hovers_until_checked(self):
        times = []
        while not self.wire.notifications:
            times.append(self.wire.timed(self.ask, "hover", *self.place()))
            time.sleep(0.05)
        return times

    def requests(self, methods):
        times = defaultdict(list)
        for method in methods:
            for _ in range(PLACES):
                times[method, "idle"].append(self.wire.timed(self.ask, method, *self.place()))
        for method in methods:
            for _ in range(PLACES):
                line, column = self.place()
                # A new statement, so that the edit cannot be mistaken for none.
                start = self.wire.now()
                self.edit(line, 0, 0, "membar.gl;\n")
                self.ask(method, line + 1, column)
                times[method, "edited"].append(self.wire.now() - start)
                self.edit(line, 0, 0, "", lines=1)
                self.wire.published(self.version)
        return times

    def keystrokes(self):
        """Spoils an opcode, and waits for the error."""
        times = []
        for _ in range(PLACES):
            line, _ = self.place()
            start = self.wire.now()
            self.edit(line, 1, 1, "x")
            found = self.wire.published(self.version)
            times.append(self.wire.now() - start)
            assert found[0]["range"]["start"]["line"] == line, found[0]
            self.edit(line, 1, 2, "")
            self.wire.published(self.version)
        return times


def measure(path):
    methods = ["hover", "definition", "documentHighlight", "completion", "semanticTokens/range"]
    text = path.read_text()
    ptxas = min(process(program("ptxas"), f"-arch=compute_{ARCH}", path)[0] for _ in range(3))
    with TimedWire() as wire:
        wire.initialize()
        session = Session(wire, text)
        start = wire.now()
        wire.open(URI, text)
        session.ask("hover", session.instructions[0], 2)
        first = wire.now() - start
        session.ask("hover", session.instructions[-1], 2)
        last = wire.now() - start
        checking = session.hovers_until_checked()
        opened = wire.now() - start
        wire.wait_until_idle()
        keys, times = session.keystrokes(), session.requests(methods)
        peak = resident_bytes(wire.process, "VmHWM")
    key = statistics.median(keys)
    return {
        "Lines": f"{len(session.lines):,}",
        "ptxas, check only": f"{ptxas * 1000:.0f} ms",
        "Keystroke to its error, median": f"{key * 1000:.1f} ms ({ptxas / key:.0f}x sooner)",
        "Keystroke, 95th percentile": f"{percentile_95(keys) * 1000:.1f} ms",
        "Open to a hover: first function / last": f"{first:.2f} / {last:.2f} s",
        "Open to errors": f"{opened:.2f} s",
        "Slowest hover while checking": f"{max(checking, default=0) * 1000:.0f} ms",
        **{
            f"`{method}`, 95th percentile: idle / after an edit": " / ".join(
                f"{percentile_95(times[method, when]) * 1000:.1f}" for when in ("idle", "edited")
            )
            + " ms"
            for method in methods
        },
        "Peak memory": f"{peak / 1e6:.0f} MB ({peak / len(text):.0f}x the file)",
    }


def growth(path):
    """Ten copies of the functions, with their names made distinct."""

    def opened(text):
        with TimedWire() as wire:
            wire.initialize()
            wire.open(URI, text)
            return wire.timed(wire.published, 0), resident_bytes(wire.process, "VmHWM")

    header, directive, rest = path.read_text().partition(".address_size 64")
    texts = (
        header + directive + "".join(rest.replace("_Z", f"_Z{n}_") for n in range(copies))
        for copies in (1, 10)
    )
    (seconds, memory), (more_seconds, more_memory) = map(opened, texts)
    return (
        f"Ten times the size: {more_seconds / seconds:.1f}x the time, {more_memory / memory:.1f}x the memory."
    )


def main(paths=()):
    files = {path.name: path for path in paths} or inputs()
    columns = {name: measure(path) for name, path in files.items()}
    print(f"| Language server | {' | '.join(columns)} |")
    print("| --- " * (len(columns) + 1) + "|")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")
    print(f"\n{start_up()}\n{growth(next(iter(files.values())))}")


if __name__ == "__main__":
    TimedWire.counts_cpu = "--cpu" in sys.argv
    main([Path(argument) for argument in sys.argv[1:] if argument != "--cpu"])
