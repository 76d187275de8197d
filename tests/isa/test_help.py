import re
from random import Random

import pytest

from ptxsim import isa
from ptxsim.isa import help as isa_help
from ptxsim.isa import table
from tests.isa import differential, generate

AMPERE = ((8, 0), isa.target("sm_80"))


def after(prefix, platform=AMPERE):
    return {suggestion.word for suggestion in isa_help.next_words(prefix, *platform)}


def test_every_word_has_a_meaning():
    words = [(name, word) for name in table.ENTRIES for word in table.vocabulary(name)]
    assert [pair for pair in words if not isa_help.meaning(*pair)] == []


def test_a_word_s_meaning_depends_on_its_instruction():
    assert "product" in isa_help.meaning("mul", "lo")
    assert "unsigned" in isa_help.meaning("setp", "lo")


def test_describes_the_exact_form():
    description = isa_help.describe(isa.decode("fma.rn.bf16"))
    assert description.needs == "PTX 7.0 and sm_80 or later"
    assert description.url.endswith("#half-precision-floating-point-instructions-fma")
    assert [word for word, _ in description.words] == ["rn", "bf16"]
    assert list(map(isa_help.operand_label, description.operands)) == [
        "d: .bf16",
        "a: .bf16",
        "b: .bf16",
        "c: .bf16",
    ]


@pytest.mark.parametrize(
    ("mnemonic", "needs"),
    [
        ("add.s32", ""),
        ("shfl.sync.up.b32", "PTX 6.0 and sm_30 or later"),
        ("wgmma.fence.sync.aligned", "PTX 8.0 and sm_90a"),
        ("tcgen05.wait::ld.sync.aligned", "PTX 8.6 and sm_100a/f, sm_103a/f, sm_107a/f or sm_110a/f"),
        ("cvt.rn.f16x2.e4m3x2", "PTX 8.1 and sm_89 or later, or PTX 7.8 and sm_90 or later"),
        ("shfl.up.b32", "PTX 3.0 and sm_30 or later; withdrawn from later PTX"),
    ],
)
def test_says_what_a_form_needs(mnemonic, needs):
    assert isa_help.describe(isa.decode(mnemonic)).needs == needs


@pytest.mark.parametrize(
    ("mnemonic", "said", "unsaid"),
    [
        ("cvt.s64.s8", "from `.s8` to `.s64`, filling with its sign.", "zeros"),
        ("cvt.s32.u16", "filling with zeros", "its sign"),
        ("cvt.u32.u64", "keeping its low bits", "filling"),
        ("cvt.sat.u8.s32", "the type's range.", "low bits"),
        ("cvt.rzi.s32.f32", "clamping", "low bits"),
        ("add.sat.f32", "between 0 and 1", "range"),
        ("shr.s32", "its sign", "zeros"),
        ("shf.l.wrap.b32", "the high half", "low half"),
        ("or.pred", "Is true when", "bits"),
        ("setp.ne.s32", "Not equal.", "NaN"),
        ("setp.ne.and.f32", "combines the answer with `c`", "half"),
        ("set.ne.f32.s32", "1.0 for true", "NaN"),
        ("max.NaN.f32", "makes the result NaN", "loses"),
        ("ld.s8", "generic address", "zeros"),
        ("mbarrier.arrive.shared::cluster.b64", "Arrives", "token"),
    ],
)
def test_words_are_those_of_this_form_alone(mnemonic, said, unsaid):
    description = isa_help.describe(isa.decode(mnemonic))
    text = " ".join([description.summary, *dict(description.words).values()])
    assert said in text
    assert unsaid not in text


def test_sentences_name_only_operands_that_the_form_has_and_keep_no_marks():
    random = Random(1)
    texts = [suggestion.meaning for suggestion in isa_help.opcodes(*AMPERE)]
    for entry, form in generate.FORMS:
        decoded = isa.decode(re.split("[ ;]", generate.instruction(random, entry, form)[0])[0])
        for variant in decoded.variants:
            description = isa_help.describe(decoded, variant)
            # A matrix may be given as `a_descriptor`, and a pair is explained even where it is optional.
            known = {"p", "q", *re.findall("[a-z]+", " ".join(map(isa_help.operand_label, variant.operands)))}
            named = set(re.findall("`([a-z]+)`", description.summary))
            assert named - known - {"wgmma", *table.ENTRIES} == set(), decoded
            texts += [description.summary, *dict(description.words).values()]
    assert [text for text in texts if re.search(r"[][<]| / |  | [.,]( |$)", text)] == []


def test_describes_half_a_mnemonic_special_registers_and_directives():
    assert isa_help.describe(isa.decode("ld.global")).summary == "Loads `d` from memory."
    assert isa_help.describe(isa.decode("nonsense")) is None
    assert isa_help.describe_special(isa.special("%clusterid.x")).needs == "PTX 7.8 and sm_90 or later"
    assert isa_help.describe_directive(".maxntid").url.endswith("#performance-tuning-directives-maxntid")


def test_offers_only_what_can_follow():
    assert after("setp.lo") == {"and", "or", "xor", "u16", "u32", "u64"}
    assert after("mul.wide") == {"u16", "u32", "s16", "s32"}
    assert after("mul.s32") == set()
    assert "L2::128B" in after("ld.global") - after("ld.shared")
    assert {"wait_group", "cg"} <= after("cp.async")


def test_offers_only_what_the_target_has():
    hopper = ((8, 0), isa.target("sm_90a"))
    assert "bf16" in after("add", hopper) - after("add")
    assert "bulk" in after("cp.async", hopper) - after("cp.async")
    names = [{suggestion.word for suggestion in isa_help.opcodes(*platform)} for platform in (hopper, AMPERE)]
    assert "wgmma.mma_async" in names[0] - names[1]


def test_completion_reaches_valid_mnemonics():
    random = Random(1)
    for entry, form in random.sample([pair for pair in generate.FORMS if not pair[1].is_quirk], 60):
        statement, gates = generate.instruction(random, entry, form)
        name, words = table.split(re.split("[ ;]", statement)[0])
        for platform in generate.homes(gates, differential.PLATFORMS)[-1:]:
            for count, word in enumerate(words):
                assert word in after(".".join((name, *words[:count])), platform), statement
