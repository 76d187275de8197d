"""Asks ptxas, which computes many instructions whose operands are constants, whether results are right.

A case stores one marker if it gets the given result and another if not. Once ptxas has folded the case,
only one of the two is left in the machine code.
"""

import subprocess
from typing import NamedTuple

import numpy as np

from tests.hardware.forms import TARGET, VERSION
from tests.hardware.trials import batches, declaration, inputs_of, registers
from tests.tools import program

_HEADER = f".version {VERSION[0]}.{VERSION[1]}\n.target {TARGET}\n.address_size 64\n"
_KERNEL = """
.visible .entry cases{number}(.param .u64 sink) {{
.reg .b64 %sink;
.reg .b32 %marker;
.reg .pred %unlike, %differs;
ld.param.u64 %sink, [sink];
{cases}
}}
"""
_CASES_IN_A_KERNEL = 32


class Case(NamedTuple):
    trial: str
    inputs: list[int]
    results: list[int]

    def __str__(self):
        return f"{self.trial} of {' '.join(map(hex, self.inputs))} gave {' '.join(map(hex, self.results))}"


def cases(trial, results, positions):
    inputs = inputs_of(trial)
    return [Case(trial, [int(row[at]) for row in inputs], results[:, at].tolist()) for at in positions]


def _text(case, markers):
    inputs, outputs = registers(case.trial, "in"), registers(case.trial, "out")
    lines = ["{", *map(declaration, inputs + outputs)]
    for register, value in zip(inputs, case.inputs, strict=True):
        lines.append(f"mov.{'pred' if register.bits == 1 else f'b{register.bits}'} {register.name}, {value};")
    lines += (case.trial, "mov.pred %differs, 0;")
    for register, value in zip(outputs, case.results, strict=True):
        if register.bits == 1:
            lines += (f"xor.pred %unlike, {register.name}, {value};", "or.pred %differs, %differs, %unlike;")
        else:
            lines.append(f"setp.ne.or.b{register.bits} %differs, {register.name}, {value}, %differs;")
    lines.append(f"selp.b32 %marker, {markers[1]}, {markers[0]}, %differs;")
    lines.append("st.volatile.global.b32 [%sink], %marker; }")
    return "\n".join(lines)


def verdicts(cases, folder):
    """For each case: True if ptxas agrees, False if it does not, and None if it is left to the GPU."""
    markers = np.random.default_rng(0).integers(2**28, 2**30, (len(cases), 2))
    texts = list(map(_text, cases, markers))
    kernels = (
        _KERNEL.format(number=number, cases="\n".join(batch))
        for number, batch in enumerate(batches(texts, _CASES_IN_A_KERNEL))
    )
    (folder / "cases.ptx").write_text(_HEADER + "".join(kernels))
    subprocess.run(
        [program("ptxas"), f"-arch={TARGET}", "cases.ptx", "-o", "cases.cubin"], cwd=folder, check=True
    )
    code = (folder / "cases.cubin").read_bytes()
    is_left = np.isin(markers, np.frombuffer(code, "<u4", len(code) // 4))
    return [None if agrees == differs else bool(agrees) for agrees, differs in is_left]
