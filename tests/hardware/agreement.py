"""When the simulator's results count as the GPU's. All but the cases here must be the same bits."""

import re

import numpy as np

from tests.hardware.operands import FLOATS
from tests.hardware.trials import inputs_of, registers

# The GPU's bound from NVIDIA's manual, with room for the simulator's own error: (relative, absolute).
_TOLERANCES = {
    "div": (2**-21.6, 0),
    "rcp": (2**-22.4, 0),
    "sqrt": (2**-22.4, 0),
    "rsqrt": (2**-21.9, 0),
    "ex2": (2**-21.4, 0),
    "lg2": (2**-21.6, 2**-21.6),
    "sin": (0, 2**-20),
    "cos": (0, 2**-20),
    "tanh": (2**-11, 0),
}


def is_approximate(trial):
    return ".approx" in trial or ".full" in trial


def comparable(trial, results):
    """Which NaN comes out of an f64 operation on several depends on how ptxas orders the operands."""
    if not re.search(r"\b(add|sub|mul|fma|mad|div|min|max)\.\S*f64", trial):
        return results
    results = results.copy()
    nans = sum(np.isnan(operand.view("f8")).astype(int) for operand in inputs_of(trial))
    results[(nans > 1) & np.isnan(results.view("f8"))] = np.array(np.nan).view("u8")
    return results


def numbers(bits, type):
    """The elements of each value, as doubles."""
    element, _, count = type.partition("x")
    halves = np.array([bits >> 16 * part & 0xFFFF for part in range(int(count or 1))])
    with np.errstate(invalid="ignore"):
        if element == "f16":
            return halves.astype("u2").view("f2").astype("f8")
        if element == "f64":
            return bits.view("f8")[None]
        return (halves << 16 if element == "bf16" else bits[None]).astype("u4").view("f4").astype("f8")


def _too_far(trial, simulated, measured):
    name, (result,) = trial.partition(".")[0], registers(trial, "out")
    exponent_bits, fraction_bits = FLOATS[result.type.partition("x")[0]]
    relative, absolute = _TOLERANCES[name]
    if result.type == "f64":
        fraction_bits = 20 if ".ftz" in trial else fraction_bits
        relative = 2.0 ** (1 - fraction_bits)
    relative = max(relative, 2.0**-fraction_bits)
    absolute = max(absolute, 2.0 ** (2 - 2 ** (exponent_bits - 1) - fraction_bits))
    if name in ("sin", "cos"):
        angle = abs(numbers(inputs_of(trial)[0], "f32"))
        absolute = np.select([angle <= 2 * np.pi, angle <= 100 * np.pi], [absolute, 2**-14], 2)
    ours, theirs = numbers(simulated[0], result.type), numbers(measured[0], result.type)
    with np.errstate(invalid="ignore", over="ignore"):
        is_near = abs(ours - theirs) <= np.maximum(relative * np.minimum(abs(ours), abs(theirs)), absolute)
    is_same_special = (np.isinf(theirs) & (ours == theirs)) | (np.isnan(ours) & np.isnan(theirs))
    return ~(is_near & np.isfinite(theirs) | is_same_special).all(axis=0)


def differing_cases(trial, simulated, measured):
    if is_approximate(trial):
        return np.flatnonzero(_too_far(trial, simulated, measured))
    return np.flatnonzero((comparable(trial, simulated) != comparable(trial, measured)).any(axis=0))


def describe(trial, simulated, measured, cases):
    def spelt(rows, case):
        return " ".join(f"{row[case]:#x}" for row in rows)

    examples = (
        f"  {spelt(inputs_of(trial), case)} gives {spelt(simulated, case)}, the GPU {spelt(measured, case)}"
        for case in cases[:: -(-len(cases) // 3)]
    )
    return "\n".join([f"{trial} differs in {len(cases)} cases", *examples])
