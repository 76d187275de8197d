"""The language server over stdio, on fresh nvcc output. Times are by the clock, as an editor sees them.

python -m tests.bench.bench_lsp [FILE.ptx...]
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


def timed(action, *arguments):
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def percentile_95(times):
    return statistics.quantiles(times, n=20)[-1]


def start_up():
    def once(command):
        start = time.perf_counter()
        with Wire(command) as wire:
            wire.initialize()
            return time.perf_counter() - start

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
            times.append(timed(self.ask, "hover", *self.place()))
            time.sleep(0.05)
        return times

    def requests(self, methods):
        times = defaultdict(list)
        for method in methods:
            for _ in range(PLACES):
                times[method, "idle"].append(timed(self.ask, method, *self.place()))
        for method in methods:
            for _ in range(PLACES):
                line, column = self.place()
                # A new statement, so that the edit cannot be mistaken for none.
                self.edit(line, 0, 0, "membar.gl;\n")
                times[method, "edited"].append(timed(self.ask, method, line + 1, column))
                self.edit(line, 0, 0, "", lines=1)
                self.wire.published(self.version)
        return times

    def keystrokes(self):
        """Spoils an opcode, and waits for the error."""
        times = []
        for _ in range(PLACES):
            line, _ = self.place()
            start = time.perf_counter()
            self.edit(line, 1, 1, "x")
            found = self.wire.published(self.version)
            times.append(time.perf_counter() - start)
            assert found[0]["range"]["start"]["line"] == line, found[0]
            self.edit(line, 1, 2, "")
            self.wire.published(self.version)
        return times


def measure(path):
    methods = ["hover", "definition", "documentHighlight", "completion", "semanticTokens/range"]
    text = path.read_text()
    ptxas = min(process(program("ptxas"), f"-arch=compute_{ARCH}", path)[0] for _ in range(3))
    with Wire() as wire:
        wire.initialize()
        session = Session(wire, text)
        start = time.perf_counter()
        wire.open(URI, text)
        first, *checking = session.hovers_until_checked()
        opened = time.perf_counter() - start
        time.sleep(3 * opened)  # The warnings follow the errors.
        keys, times = session.keystrokes(), session.requests(methods)
        peak = resident_bytes(wire.process, "VmHWM")
    key = statistics.median(keys)
    return {
        "Lines": f"{len(session.lines):,}",
        "ptxas, check only": f"{ptxas * 1000:.0f} ms",
        "Keystroke to its error, median": f"{key * 1000:.1f} ms ({ptxas / key:.0f}x sooner)",
        "Keystroke, 95th percentile": f"{percentile_95(keys) * 1000:.1f} ms",
        "Open to first hover": f"{first:.2f} s",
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
        with Wire() as wire:
            wire.initialize()
            wire.open(URI, text)
            return timed(wire.published, 0), resident_bytes(wire.process, "VmHWM")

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
    main([Path(argument) for argument in sys.argv[1:]])
