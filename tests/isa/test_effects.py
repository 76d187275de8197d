"""What the table says that each instruction does. The expected values are from NVIDIA's manual."""

from random import Random

import pytest

from ptxsim import isa
from ptxsim.engine.codegen.emitters import all_emitters
from ptxsim.engine.codegen.hooks import Access
from ptxsim.isa.notation import Spelling
from ptxsim.isa.operands import parse_signatures
from tests.engine import probing
from tests.isa import generate

BULK = "shared::cluster.global.mbarrier::complete_tx::bytes"
CASES = {
    "ld.global.v2.f32": {"loads": (1,), "data": (0,)},
    "st.shared.u8": {"stores": (0,), "data": (1,)},
    "atom.cas.b32": {"loads": (1,), "stores": (1,), "data": (0, 2, 3)},
    "red.add.f32": {"loads": (0,), "stores": (0,), "data": (1,)},
    "multimem.st.f32": {"stores": (0,), "data": (1,)},
    "prefetch.L2": {},
    "cp.async.ca.shared.global": {"loads": (1,), "stores": (0,), "asynchronous": True},
    f"cp.async.bulk.{BULK}": {"loads": (1, 3), "stores": (0, 3), "mbarrier": (3,), "asynchronous": True},
    "stmatrix.sync.aligned.m8n8.x1.b16": {"stores": (0,), "collective": True},
    "mbarrier.try_wait.b64": {"loads": (1,), "mbarrier": (1,), "waits": True},
    "bar.sync": {"block_barrier": True, "waits": True},
    "bar.arrive": {"block_barrier": True, "arrives": True},
    "shfl.sync.up.b32": {"copies": (1,), "bases": (1,), "has_members": True, "collective": True},
    "selp.b64": {"copies": (1, 2), "bases": (1, 2)},
    "mad.wide.s32": {"bases": (3,)},
    "add.f32": {},
    "bra.misspelt": {"branches": True},
    "nonsense": {},
}


@pytest.mark.parametrize("mnemonic", CASES)
def test_effects(mnemonic):
    assert isa.decode(mnemonic).effects == isa.Effects(**CASES[mnemonic])


def test_an_address_must_say_what_happens_there():
    with pytest.raises(AssertionError, match="read or written"):
        parse_signatures("[a], b:u32", Spelling((), ()))


def test_every_form_has_effects_that_fit_its_sentence():
    random = Random(1)
    for entry, form in generate.FORMS:
        spellings = (isa.decode(generate.mnemonic(random, entry, form)) for _ in range(500))
        effects = next(decoded for decoded in spellings if decoded.variants).effects
        verbs = set(entry.summary.lower().split()[:4])
        assert effects.stores or verbs.isdisjoint({"stores", "storing", "updates", "copying"}), entry.name
        assert effects.loads or verbs.isdisjoint({"loads", "loading", "updates"}), entry.name


def test_no_emitter_makes_an_access_that_its_entry_does_not_declare(monkeypatch):
    kinds, seen, new = set(), set(), Access.__new__

    def recorded(*arguments, **keywords):
        access = new(*arguments, **keywords)
        kinds.add(access.kind)
        return access

    all_emitters()  # imports the emitters, whose constants must not count
    monkeypatch.setattr(Access, "__new__", recorded)
    for entry, form in generate.FORMS:
        decoded, variant = next(probing.spellings(entry, form))
        if (decoded.name, variant.effects) not in seen:
            kinds.clear()
            if probing.is_simulated(decoded, variant):
                seen.add((decoded.name, variant.effects))
                effects = variant.effects
                assert effects.stores or kinds <= {"read"}, decoded
                # `wgmma` finds its factors through descriptors, which are not addresses.
                assert effects.loads or effects.multiplies_matrices or kinds <= {"write"}, decoded
                assert kinds or not effects.data or effects.asynchronous, decoded
    assert len(seen) > 100
