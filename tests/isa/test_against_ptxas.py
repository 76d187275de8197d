"""The quick part of the differential test. `python -m tests.isa.differential` runs all of it."""

from random import Random

import pytest

from ptxsim import isa
from tests.isa import differential, generate, oracle
from tests.tools import program


@pytest.fixture
def ptxas():
    return program("ptxas")


def test_ptxas_and_the_checker_accept_every_form(ptxas):
    outcomes = differential.compare(ptxas, differential.table_forms(Random(1), len(generate.FORMS)))
    assert len(outcomes) > 0.9 * len(generate.FORMS)
    refused = [outcome for outcome in outcomes if outcome.theirs or outcome.ours]
    # `cvta` with `.u32` needs 32-bit addresses, which these files do not have.
    assert [outcome for outcome in refused if not outcome.ours.startswith("narrow-address")] == []


def test_agrees_with_ptxas_on_slips_and_gates(ptxas):
    random = Random(1)
    modules = [
        *differential.table_slips(random, 1500),
        *differential.gates(random, 900),
        *differential.real_slips(random, 1000, differential.example_texts()),
    ]
    outcomes = differential.compare(ptxas, modules)
    assert sum(bool(outcome.theirs) for outcome in outcomes) > 2000
    assert differential.false_errors(outcomes) == []
    assert differential.share_caught(outcomes) >= differential.LEAST_CAUGHT, differential.misses(outcomes)


def test_agrees_with_ptxas_on_samplers(ptxas):
    texel = "{%f32, %f32, %f32, %f32}"
    statements = [
        f"tex.2d.v4.f32.f32 {texel}, [a_texture, a_sampler, {{%f32, %f32}}];",
        f"tld4.r.cube.v4.f32.f32 {texel}, [%b64, %b64, {texel}];",
        f"tex.2d.v4.f32.f32 {texel}, [a_texture, a_surface, {{%f32, %f32}}];",
    ]
    module = generate.kernel((8, 0), isa.target("sm_80"), statements)
    version, target, size, *rest = module.lines
    lines = (version, f"{target}, texmode_independent", f"{size} .global .samplerref a_sampler;", *rest)
    outcomes = differential.compare(ptxas, [oracle.Module(lines, module.target, module.trials)])
    assert [(bool(found.theirs), bool(found.ours)) for found in outcomes] == [(False, False)] * 2 + [
        (True, True)
    ]
