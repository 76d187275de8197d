"""Runs trials, many to a kernel and one case to a thread, on the simulator or a GPU."""

import re
from itertools import count
from typing import NamedTuple

import numpy as np

from ptxsim.isa import TYPE_BITS
from tests.hardware.forms import TARGET, VERSION
from tests.hardware.operands import CASES, column

_BLOCK = 128
_REGISTER = re.compile(r"%(in|out)(\d+)_([a-z0-9]+)(_in32)?")
_PROLOGUE = f"""
.version {VERSION[0]}.{VERSION[1]}
.target {TARGET}
.address_size 64
.visible .entry trials(.param .u64 inputs, .param .u64 outputs, .param .u64 cells) {{
.shared .align 32 .b8 shared_cells[{32 * _BLOCK}];
.local .align 32 .b8 local_cell[32];
.reg .b64 %inputs, %outputs, %global, %shared, %local, %generic_global, %generic_shared, %policy;
.reg .b32 %thread, %case, %half_warp, %flag;
.reg .b128 %quad<4>;
mov.u32 %thread, %tid.x;
mov.u32 %case, %ctaid.x;
mad.lo.u32 %case, %case, {_BLOCK}, %thread;
ld.param.u64 %inputs, [inputs];
mad.wide.u32 %inputs, %case, 8, %inputs;
ld.param.u64 %outputs, [outputs];
mad.wide.u32 %outputs, %case, 8, %outputs;
ld.param.u64 %global, [cells];
mad.wide.u32 %global, %case, 32, %global;
cvta.global.u64 %generic_global, %global;
mov.u64 %shared, shared_cells;
mad.wide.u32 %shared, %thread, 32, %shared;
cvta.shared.u64 %generic_shared, %shared;
mov.u64 %local, local_cell;
and.b32 %half_warp, %thread, 16;
shl.b32 %half_warp, 0xffff, %half_warp;
createpolicy.fractional.L2::evict_normal.b64 %policy;
"""


class Register(NamedTuple):
    name: str
    position: int
    type: str
    bits: int


def registers(trial, role):
    """The trial's `in` or `out` registers."""
    found = {
        Register(match[0], int(match[2]), match[3], 32 if match[4] else TYPE_BITS[match[3]])
        for match in _REGISTER.finditer(trial)
        if match[1] == role
    }
    return sorted(found, key=lambda register: register.position)


def inputs_of(trial):
    return [column(register.type, register.position) for register in registers(trial, "in")]


def declaration(register):
    return f".reg .{'pred' if register.bits == 1 else f'b{register.bits}'} {register.name};"


def _load(register, row):
    place = f"[%inputs+{row * CASES * 8}]"
    if register.type == "pred":
        return f"ld.global.b32 %flag, {place}; setp.ne.u32 {register.name}, %flag, 0;"
    return f"ld.global.b{register.bits} {register.name}, {place};"


def _store(register, row):
    place = f"[%outputs+{row * CASES * 8}]"
    if register.type == "pred":
        return f"selp.u32 %flag, 1, 0, {register.name}; st.global.b32 {place}, %flag;"
    return f"st.global.b{register.bits} {place}, {register.name};"


def kernel(trials):
    """The module's text, and the array of its inputs."""
    lines, input_rows, output_rows = [_PROLOGUE], {("u32", 0): 0}, count()
    for trial in trials:
        inputs, outputs = registers(trial, "in"), registers(trial, "out")
        lines.append("{")
        lines += map(declaration, inputs + outputs)
        lines += (_load(r, input_rows.setdefault((r.type, r.position), len(input_rows))) for r in inputs)
        lines += (trial, *(_store(register, next(output_rows)) for register in outputs), "}")
    return "\n".join([*lines, "ret;", "}"]), np.array([column(*key) for key in input_rows])


def run(load, trials, **options):
    """Each trial's results, a row of bits to a register. `load` is `ptxsim.loads` or `gpu.Module`."""
    text, inputs = kernel(trials)
    ends = np.cumsum([len(registers(trial, "out")) for trial in trials])
    outputs, cells = np.zeros((ends[-1], CASES), "u8"), np.zeros(32 * CASES, "u1")
    load(text).launch("trials", grid=CASES // _BLOCK, block=_BLOCK, args=[inputs, outputs, cells], **options)
    return np.split(outputs, ends[:-1])


def batches(trials, size=128):
    return [trials[start : start + size] for start in range(0, len(trials), size)]
