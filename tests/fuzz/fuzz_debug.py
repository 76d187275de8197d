"""Damages expressions, console commands, launch files and debug requests at random, and carries each out.

python -m tests.fuzz.fuzz_debug [SECONDS [SEED]]

Any error but `DebugError`, `LaunchError` and `Fault` is a finding, as is a slow answer. Each is printed once,
with the seed that repeats it.
"""

# ruff: noqa: E501

import copy
import faulthandler
import gc
import json
import logging
import random
import re
import resource
import shutil
import sys
import tempfile
import time
import traceback
import warnings
from itertools import islice
from pathlib import Path

import numpy as np

import warplens.dap.requests  # noqa: F401  (registers the handlers)
from ptxsim.debug.console import describe_stop
from ptxsim.debug.errors import DebugError
from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.observers.checks.observer import Checks
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import read_launch_file
from ptxsim.launch.running import execute
from ptxsim.report import Fault, LaunchError
from tests.debug import launches
from tests.debug.launches import KERNELS, Debugger, buffer
from tests.tools import EXAMPLES
from warplens.dap.adapter import Adapter
from warplens.dap.transport import Closed
from warplens.preview import previews

SLOW_SECONDS = 5
HUNG_SECONDS = 120
MEMORY = 3 << 30
LIMIT = {"maxInstructions": 100_000}

NUMBERS = [0, 1, -1, 2, 3, 5, 31, 32, 33, 64, 1025, 2**31, 2**32, 2**53 + 1, 2**63, 2**64, -(2**63), 10**400]
NUMBERS += [0.5, 1e308, float("inf"), float("nan")]
NAMES = [
    "x",
    "y",
    "out",
    "tile",
    "table",
    "own",
    "%r1",
    "%r5",
    "%f2",
    "%rd4",
    "%p1",
    "%tid.x",
    "%laneid",
    "%clock",
    "blockIdx.x",
    "threadNumber",
    "old",
    "new",
    "inf",
]
MARKS = [
    *"+-*/%&|^~!<>()[]{}:?=,.' \0\né\ud800",
    "&&",
    "||",
    "<<",
    ">>",
    "==",
    " as f16",
    " as u64",
    " as e4m3",
]
MARKS += [
    "(f32*)",
    "(shared u32*)",
    "(local b8*)",
    "(char)",
    "(bool)",
    "(double)",
    "(f16x2*)",
    "0x",
    "0f",
    "1e",
]
WORDS = [" if ", " hits ", " log ", " bytes ", " block ", " thread ", " warp ", " lane "]
EXPRESSIONS = ["y[5]", "y[0:8]", "out[%tid.x]", "*(f32*)%rd4", "%r5 == 7 && blockIdx.x == 1", "&y[3]", "y+20"]
EXPRESSIONS += [
    "%p1 ? %f2 / 0 : -%r1 % 3",
    "(s32)%f2 << 3",
    "tile as f16",
    "%rd4[2]",
    "tile[3]",
    "out",
    "%r1",
]
COMMANDS = """break LINE;b LINE 3;break LINE if EXPR;break LINE hits % 2 log at {EXPR};break *0x20000010;break saxpy
;watch EXPR;rwatch EXPR bytes 3;awatch EXPR hits 2 if new != old;watch EXPR if EXPR;delete 1;delete;breakpoints
;continue;continue;step 3;next;stepi 9;finish;back 2;reverse;who EXPR;print EXPR;p/x EXPR;EXPR;set EXPR = EXPR
;EXPR = 3;lanes EXPR;lanes;warps;focus block 0 thread 5;focus warp 1 lane 7;where;frame 1;registers;list LINE;list
;disassemble;disassemble 0x20000000 4;memory EXPR 20;view;hex;help watch""".replace("\n", "").split(";")

OVERWRITE = {"launchFile": str(EXAMPLES / "overwrite" / "overwrite.launch.json")}
DEBUGGED = [launches.saxpy(), launches.saxpy(128), launches.mirror(), launches.factorials(), OVERWRITE]
DEBUGGED += [
    launches.launch("racy", buffer("out", "u32", 1), grid=4, block=1),
    launches.launch("stuck", block=64),
]

PROGRAM = """.version 8.0 .target sm_90 .address_size 64
.global .f32 scale; .const .align 4 .b8 table[16]; .extern .shared .b8 rest[];
.entry one(.param .u32 n, .param .b32 a, .param .u64 y, .param .align 8 .b8 pair[16]) {
  .reg .b64 %rd; .reg .b32 %r; ld.param.u64 %rd, [y]; ld.param.u32 %r, [n]; st.global.u32 [%rd], %r; }
.entry mapped(.param .align 64 .b8 map[128]) { ret; }
"""
ONE = {"kernel": "one", "grid": [2, 1], "block": 32, "sharedBytes": 8, "cluster": 1}
ONE["args"] = [
    {"u32": "0x10"},
    2.5,
    {"buffer": "a", "offset": 1},
    {"struct": [{"s32": [1, 2]}, "b"], "align": 8},
]
BUFFERS = [
    {"name": "a", "type": "f32", "shape": [8, 16], "init": "random", "range": [0, 9], "seed": 1},
    {"name": "b", "file": "b.npy"},
    {"name": "c", "type": "bf16", "init": [1, "nan", 2.5]},
    {"name": "d", "type": "u8", "file": "b.bin", "count": 192},
    {"name": "e", "type": "s64", "count": 3, "init": "iota"},
]
STEPS = [
    ONE,
    {"copy": "b", "to": {"buffer": "a", "offset": 1}, "count": 3},
    {"fill": "c", "value": 2, "count": 1},
]
STEPS += [
    {"kernel": "mapped", "args": [{"tensorMap": "a", "box": [4, 4], "strides": [16, 1], "steps": [1, 1]}]}
]
FILES = [
    {"buffers": BUFFERS, "steps": STEPS, "globals": {"scale": 2, "table": {"type": "s32", "init": "iota"}}},
    {"buffers": BUFFERS[:2], **ONE, "globals": {"table": {"bytes": "01 ff"}}, "heapBytes": 64, "version": 1},
    {
        "kernel": "one",
        "args": [1, 2, buffer("y", "f64", 4, "uninitialized"), {"bytes": "00" * 16}],
        "checks": True,
    },
]
STRINGS = [
    *[
        "a",
        "b",
        "scale",
        "table",
        "one",
        "f16",
        "e4m3",
        "tf32",
        "s8",
        "u64",
        "b8",
        "iota",
        "random",
        "zeros",
        "uninitialized",
        "nan",
        "inf",
        "b.npy",
        ".",
    ]
]
STRINGS += [
    "",
    "\0",
    "\ud800",
    "é",
    "0x",
    "1e999",
    "9" * 5000,
    "0xffffffffffffffff",
    "read",
    "instruction",
    "repl",
]


def text_of(template, chance):
    text = re.sub("EXPR", lambda _: chance.choice(EXPRESSIONS + NAMES), template)
    text = text.replace("LINE", str(chance.randrange(20, 130)))
    tokens = re.findall(r"[%\w.]+|.", text)
    for _ in range(chance.choice([0, 0, 1, 1, 2, 4])):
        at = chance.randrange(len(tokens) + 1)
        piece = str(chance.choice(chance.choice([NUMBERS, NAMES, MARKS, MARKS, WORDS, EXPRESSIONS])))
        tokens[at : at + chance.choice([0, 1, 1])] = [piece] * chance.choice([0, 1, 1, 1, 1, 300])
    return "".join(tokens)


def places(value):
    """Each container in a JSON value, with one of its keys."""
    for key in (
        list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    ):
        yield value, key
        yield from places(value[key])


def damaged(value, chance, times):
    value = copy.deepcopy(value)
    for _ in range(times):
        if not (found := list(places(value))):
            break
        (owner, key), (other, other_key) = chance.choice(found), chance.choice(found)
        kind = chance.randrange(8)
        if kind == 0:
            del owner[key]
        elif kind == 1:
            owner[other_key if isinstance(owner, dict) and isinstance(other, dict) else key] = copy.deepcopy(
                other[other_key]
            )
        elif kind == 2:
            owner[key] = chance.choice([None, True, [], {}, [owner[key]], "1"])
        else:
            owner[key] = chance.choice(STRINGS if isinstance(owner[key], str) else NUMBERS)
    return value


def try_console(chance, folder, note):
    debugger = Debugger(chance.choice(DEBUGGED) | LIMIT)
    for _ in range(60):
        note(command := text_of(chance.choice(COMMANDS), chance))
        try:
            debugger.console.complete(command)
            if not isinstance(result := debugger(command), str):
                describe_stop(debugger.console, result)
        except DebugError:
            pass


def try_launch_files(chance, folder, note):
    for _ in range(30):
        text = json.dumps(
            {**damaged(chance.choice(FILES), chance, chance.randint(1, 2)), "program": "k.ptx", **LIMIT}
        )
        if chance.random() < 0.1:
            at = chance.randrange(len(text))
            text = text[:at] + chance.choice(["/*", "//", ",", '"', "\\", "[" * 9999, ""]) + text[at + 1 :]
        note(text)
        (folder / "k.json").write_text(text)
        observers = [Checks()]
        try:
            plan = Plan(read_launch_file(folder / "k.json"), Mode.of(observers))
            execute(plan.actions, observers, LIMIT["maxInstructions"])
            list(previews(plan.buffers))
        except (LaunchError, Fault):
            pass


class Script:
    """Takes the place of the adapter's transport. Requests refer to what earlier replies gave."""

    has_message = False

    def __init__(self, chance, note):
        self._chance, self._note = chance, note
        self._known = {"threadId": 1, "variablesReference": 1, "dataId": "1", "memoryReference": "0x20000000"}
        self._requests = self._session()

    def _session(self):
        chance, known = self._chance, self._known
        yield (
            "initialize",
            {"linesStartAt1": chance.random() < 0.8, "pathFormat": chance.choice(["path", "uri"])},
        )
        start = [
            ("launch", chance.choice(DEBUGGED) | LIMIT | {"stopOnEntry": True}),
            ("configurationDone", {}),
        ]
        for _ in range(100):
            if start and chance.random() < 0.5:
                yield start.pop(chance.randrange(len(start)))
            if chance.random() < 0.3:  # references last only until the next motion
                yield "scopes", {"frameId": 0}
            expression, address = (
                text_of(chance.choice(["EXPR", "%r1", "threadIdx.x"]), chance),
                known["memoryReference"],
            )
            thread, frame = {"threadId": known["threadId"]}, {"frameId": chance.choice([0, 0, 0, 1, 2])}
            parent = {"variablesReference": max(known["variablesReference"] - chance.randrange(4), 1)}
            name = chance.choice([expression, "%r1", "[1]", "lane 3", "[0:4]"])
            options = chance.choice(
                [{}, {"condition": expression}, {"hitCondition": "2"}, {"logMessage": "{%r1}"}]
            )
            command, arguments = chance.choice([
                *((motion, thread | {"granularity": "line"}) for motion in ["continue", "next", "stepIn", "stepOut", "stepBack"]),
                *((plain, thread) for plain in ["reverseContinue", "pause", "threads", "exceptionInfo"]),
                ("stackTrace", thread | {"startFrame": 0, "levels": 5}),
                ("stackTrace", thread),
                ("scopes", frame),
                ("variables", parent),
                ("variables", parent | {"start": 1, "count": 9, "filter": "indexed", "format": {"hex": True}}),
                ("setVariable", parent | {"name": name, "value": text_of("3", chance)}),
                ("setExpression", frame | {"expression": expression, "value": text_of(chance.choice(["EXPR", "7"]), chance)}),
                ("evaluate", frame | {"expression": expression, "context": "hover"}),
                ("evaluate", frame | {"expression": text_of(chance.choice(COMMANDS), chance), "context": "repl"}),
                ("completions", frame | {"text": expression, "column": 3, "line": 1}),
                ("dataBreakpointInfo", {"name": expression}),
                ("dataBreakpointInfo", {"name": address, "bytes": 3, "asAddress": True}),
                ("dataBreakpointInfo", parent | {"name": name}),
                ("setDataBreakpoints", {"breakpoints": [{"dataId": known["dataId"], "accessType": "readWrite", **options}]}),
                ("setBreakpoints", {"source": {"path": str(KERNELS)}, "breakpoints": [{"line": chance.randrange(130), **options}]}),
                ("setFunctionBreakpoints", {"breakpoints": [{"name": "saxpy", **options}]}),
                ("setInstructionBreakpoints", {"breakpoints": [{"instructionReference": "0x20000000", "offset": 16}]}),
                ("readMemory", {"memoryReference": address, "count": 9, "offset": 1}),
                ("writeMemory", {"memoryReference": address, "data": "AAEC", "offset": 1, "allowPartial": True}),
                ("disassemble", {"memoryReference": "0x20000000", "instructionCount": 9, "instructionOffset": -2, "offset": 0}),
                ("source", {"sourceReference": 0, "source": {"path": str(KERNELS)}}),
                ("restart", {"arguments": chance.choice(DEBUGGED) | LIMIT | {"stopAtEnd": True}}),
            ])  # fmt: skip
            yield command, damaged(arguments, chance, chance.choice([0, 0, 1]))

    def receive(self):
        if (request := next(self._requests, None)) is None:
            raise Closed
        self._note(request)
        return {"seq": 1, "type": "request", "command": request[0], "arguments": request[1]}

    def send(self, message):
        json.dumps(message, allow_nan=False)
        if message.get("event") == "terminated":
            self._requests = islice(self._requests, 10)
        self._known |= {
            key: owner[key] for owner, key in places(message) if key in self._known and owner[key]
        }


class Reraising(logging.Handler):
    """The adapter logs what it did not expect, and lives on."""

    def emit(self, record):
        raise record.exc_info[1]


def try_requests(chance, folder, note):
    Adapter(Script(chance, note)).serve()


def main(seconds=120, seed=0):
    """Returns the number of findings."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    logging.getLogger().addHandler(Reraising())
    warnings.simplefilter("error", RuntimeWarning)
    folder, seen, inputs = Path(tempfile.mkdtemp(prefix="fuzz-debug-")), set(), []
    (folder / "k.ptx").write_text(PROGRAM)
    (folder / "b.bin").write_bytes(bytes(192))
    np.save(folder / "b.npy", np.arange(16, dtype=np.float32))

    def note(text):
        now = time.process_time()
        if inputs and now - inputs[-1][0] > SLOW_SECONDS:
            seen.add(len(inputs))
            print(f"seed {seed}: {now - inputs[-1][0]:.0f} s for {inputs[-1][1]!a:.1500}", flush=True)
        inputs.append((now, text))
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)

    end = time.process_time() + seconds
    while time.process_time() < end:
        try:
            (try_console, try_launch_files, try_requests)[seed % 3](random.Random(seed), folder, note)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            if (place := (type(error), frames[-1].filename, frames[-1].lineno)) not in seen:
                seen.add(place)
                print(
                    f"seed {seed}: {inputs[-1][1]!a:.1500}\n{''.join(traceback.format_exception(error, limit=-4))!s:.3000}",
                    flush=True,
                )
        gc.unfreeze()  # the adapter freezes its one session
        gc.collect()
        seed += 1
    faulthandler.cancel_dump_traceback_later()
    shutil.rmtree(folder)
    print(f"{len(inputs):,} inputs, up to seed {seed}: {len(seen)} findings")
    return len(seen)


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
