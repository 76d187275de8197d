"""Integer instructions against Python's own integers."""

import re
import zlib
from functools import reduce
from operator import xor

import numpy as np
import pytest

import ptxsim
from ptxsim import isa
from ptxsim.engine.codegen.emitters import floats
from ptxsim.engine.running.machine import Machine
from tests.engine.reference import FUNCTIONS, extended
from tests.hardware.forms import all_trials
from tests.hardware.trials import batches, inputs_of, registers, run

_CASE_STRIDE = 13
_VIDEO_STRIDE = 8


def _last_statement(trial):
    mnemonic, _, operands = trial.removesuffix(";").rpartition("; ")[2].partition(" ")
    return isa.decode(mnemonic), operands.split(", ")


def _referenced_trials():
    for trial in all_trials():
        decoded, texts = _last_statement(trial)
        is_plain = decoded.name in FUNCTIONS and not floats(decoded.types) and "|" not in texts[0]
        if is_plain and (trial[0] != "v" or zlib.crc32(trial.encode()) % _VIDEO_STRIDE == 0):
            yield trial


def _signed_inputs(trial):
    columns = zip(registers(trial, "in"), inputs_of(trial), strict=True)
    return [
        [extended(bits, isa.TYPE_BITS[r.type], r.type[0] == "s") for bits in column[::_CASE_STRIDE].tolist()]
        for r, column in columns
    ]


def _check(trial, results):
    (decoded, texts), (output,) = _last_statement(trial), registers(trial, "out")
    constants = [int(text) for text in texts if text.isdigit()]
    for *inputs, result in zip(*_signed_inputs(trial), results[::_CASE_STRIDE].tolist(), strict=True):
        expected = FUNCTIONS[decoded.name](decoded.text.split("."), texts, *inputs, *constants)
        assert expected is None or result == expected % 2**output.bits, f"{trial} of {inputs}"


@pytest.mark.parametrize("fused", [False, True])
def test_instructions_follow_the_manual(fused, monkeypatch):
    trials = list(_referenced_trials())
    if fused:  # only a run knows a constant's value, and has code of its own for it
        monkeypatch.setattr(Machine, "heat_marks", (2, 2))
        trials = [trial for trial in trials if re.search(r", \d+;$", trial)][::3]
    for batch in batches(trials, 8 if fused else 256):
        for trial, (results,) in zip(batch, run(ptxsim.loads, batch, checks=False), strict=True):
            _check(trial, results)


@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize(
    ("chain", "operation"),
    [
        ("add.cc d0, a0, b0; addc.cc d1, a1, b1; addc d2, a2, b2;", lambda a, b, _: a + b),
        ("sub.cc d0, a0, b0; subc.cc d1, a1, b1; subc d2, a2, b2;", lambda a, b, _: a - b),
        (
            "mad.lo.cc d0, a0, b0, a0; madc.hi.cc d1, a0, b0, a1; addc d2, a2, 0;",
            lambda a, b, word: a + a % word * (b % word),
        ),
    ],
)
def test_carry_chains_work_on_long_numbers(chain, operation, bits):
    def register(match):
        return f"%{'out' if match[1] == 'd' else 'in'}{int(match[2]) + 3 * (match[1] == 'b')}_u{bits}"

    def whole(rows):
        return sum(np.array(row, object) << bits * at for at, row in enumerate(rows))

    trial = re.sub(r"\b([abd])(\d)", register, chain.replace(" d", f".u{bits} d"))
    (results,), inputs = run(ptxsim.loads, [trial], checks=False), inputs_of(trial)
    expected = operation(whole(inputs[:3]), whole(inputs[3:]), 2**bits) % 2 ** (3 * bits)
    np.testing.assert_array_equal(whole(results), expected)


def test_carryless_products():
    trials = [f"clmad.{half}.u64 %out0_u64, %in0_u64, %in1_u64, %in2_u64;" for half in ("lo", "hi")]
    results = run(lambda text: ptxsim.loads(text.replace("9.0", "9.3")), trials, checks=False)
    for a, b, c, low, high in (
        np.array([*inputs_of(trials[0]), *np.vstack(results)]).T[::_CASE_STRIDE].tolist()
    ):
        product = reduce(xor, (b << bit for bit in range(64) if a >> bit & 1), 0)
        assert (high ^ c, low ^ c) == divmod(product, 2**64)


_UPDATES = {
    "add": lambda old, b: old + b,
    "and": lambda old, b: old & b,
    "or": lambda old, b: old | b,
    "xor": lambda old, b: old ^ b,
    "min": min,
    "max": max,
    "inc": lambda old, limit: old + 1 if old < limit else 0,
    "dec": lambda old, limit: old - 1 if 0 < old <= limit else limit,
    "exch": lambda old, b: b,
    "cas": lambda old, expected, new: new if old == expected else old,
}


def test_atomics_update_memory_and_give_the_old_value():
    pattern = re.compile(rf"; (?:atom|red)\S*\.({'|'.join(_UPDATES)})\.\S*?\b[bus](16|32|64) ")
    trials = [trial for trial in all_trials() if pattern.search(trial)][::3]
    assert {pattern.search(trial)[1] for trial in trials} == set(_UPDATES)
    for trial, results in zip(trials, run(ptxsim.loads, trials, checks=False), strict=True):
        name, bits = pattern.search(trial).groups()
        *old, new = results[:, ::_CASE_STRIDE].tolist()
        assert new == [
            _UPDATES[name](*case) % 2 ** int(bits) for case in zip(*_signed_inputs(trial), strict=True)
        ], trial
        assert old in ([], [inputs_of(trial)[0][::_CASE_STRIDE].tolist()]), trial
