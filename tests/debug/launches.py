"""Launches of the kernels beside this file, and a session driven through its console."""

from pathlib import Path

from ptxsim.debug.console import Console
from ptxsim.debug.session import Debuggee, Session
from ptxsim.launch.files.reading import from_configuration

KERNELS = Path(__file__).with_name("kernels.ptx")
INLINED = Path(__file__).with_name("inlined.cu")


def line(mark, file=KERNELS):
    (number,) = (n for n, text in enumerate(file.read_text().split("\n"), 1) if text.endswith(f"// @{mark}"))
    return number


def buffer(name, type, count, init="zeros"):
    return {"name": name, "type": type, "count": count, "init": init}


def launch(kernel, *args, grid=1, block=32, **keys):
    return {"program": str(KERNELS), "kernel": kernel, "grid": grid, "block": block, "args": [*args], **keys}


def saxpy(n=100, count=100, **keys):
    """y[i] goes from 1 to 2.5 * i + 1."""
    x, y = buffer("x", "f32", count, "iota"), buffer("y", "f32", count, 1)
    return launch("saxpy", n, 2.5, x, y, grid=-(-n // 64), block=64, **keys)


def mirror(**keys):
    return launch("mirror", buffer("out", "f32", 128), grid=2, block=64, **keys)


def factorials(**keys):
    return launch("factorials", buffer("out", "u32", 8), block=8, **keys)


def spin(rounds, **keys):
    return launch("spin", buffer("out", "u32", 64), rounds, block=64, **keys)


def endless():
    """Each step takes 2^32 rounds."""
    step = {"kernel": "spin", "block": 64, "args": ["out", 0]}
    return {
        "program": str(KERNELS),
        "buffers": [buffer("out", "u32", 64)],
        "steps": [step] * 100,
        "checks": False,
    }


class Debugger:
    """Starts at the first instruction. Calling it runs commands, and gives the last one's text or stop."""

    def __init__(self, configuration, **options):
        self.said = []
        is_ready = isinstance(configuration, Debuggee)
        debuggee = configuration if is_ready else Debuggee.of(from_configuration(configuration))
        self.session = Session(debuggee, lambda _, text: self.said.append(text), **options)
        self.console, self.inspector = Console(self.session), self.session.inspector
        self.session.enter()

    def __call__(self, *commands):
        for command in commands:
            reply = self.console.execute(command)
            result = reply.motion() if reply.motion else reply.text
        return result

    @property
    def frames(self):
        return [(frame.name, frame.line) for frame in self.inspector.frames(self.inspector.need_thread())]

    @property
    def line(self):
        return self.frames[0][1]

    @property
    def thread(self):
        """The focused one's block and its number there."""
        return self.inspector.focus.warp.block[0], self.inspector.focus.number

    def stops(self):
        """Continues to the end, yielding each stop on the way."""
        while (stop := self("continue")).reason != "end":
            yield stop
