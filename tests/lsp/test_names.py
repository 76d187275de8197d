import pytest
from markdown_it import MarkdownIt

from tests.lsp.wire import BatchingWire, at
from tests.symbols.names import BOMB, mangle

PTX = """\
.version 8.0
.target sm_80
.address_size 64
.visible .entry _Z5saxpyifPKfPf(.param .u32 _Z5saxpyifPKfPf_param_0)
{
    ret;
}
"""
SAXPY = "saxpy(int, float, float const*, float*)"
HELLO = "ZN12_GLOBAL__N_135_Z4vadd16grid_launch_parmPi_functor19__cxxamp_trampolineEiiiiiiPf"


async def test_hover_in_ptx_gives_the_signature_and_what_a_wrapper_means(editor):
    buffer = editor.open(PTX)
    assert SAXPY in await buffer.hover("_Z5sa‸xpy")
    parameter = await buffer.hover("_param‸_0")
    assert SAXPY in parameter
    assert "Parameter 0" in parameter


@pytest.mark.parametrize("language", ["log", "plaintext", "csv", "json", "cpp"])
async def test_hover_covers_the_name_after_wide_characters(editor, language):
    buffer = editor.open('first\r\n😀é "_Z5saxpyifPKfPf.kd", 5\r\n', language)
    hover = await buffer.ask("hover", "Pf.k‸d")
    assert SAXPY in hover.contents.value
    assert buffer.text_of(hover.range) == "_Z5saxpyifPKfPf.kd"


async def test_hover_reads_a_legacy_hip_name(editor):
    buffer = editor.open(
        f"TraceFileVersion=3.2\n=====hsa Kernel Timestamp Output=====\n1\n{HELLO} 0x1\n", "atp"
    )
    assert "vadd(grid_launch_parm, int*)" in await buffer.hover("ZN12")


async def test_hover_is_silent_on_words_that_only_look_mangled(editor):
    buffer = editor.open("_ZERO Z3abc _RC i f\n", "log")
    for word in ("_ZERO", "Z3abc", "_RC", "i ", "f\n"):
        assert await buffer.hover(word) is None


async def test_a_long_signature_is_laid_out(editor):
    name = "_Z1kI" + "".join(f"{mangle(f'AVeryLongPolicyName{n}')[2:-1]}" for n in range(8)) + "Evv"
    hover = await editor.open(name, "log").hover("_Z")
    assert "void k<\n  AVeryLongPolicyName0," in hover
    assert max(map(len, hover.splitlines())) <= 80


async def test_a_hostile_name_stays_text(editor):
    # Rust's escapes can spell any character: three backticks, a line break, a link and a tag.
    spelt = "a$u60$$u60$$u60$$u0a$$u5b$x$u5d$$LP$y$RP$$LT$img$GT$"
    hover = await editor.open(f"_ZN{len(spelt)}{spelt}17h0123456789abcdefE", "log").hover("_ZN")
    [block] = MarkdownIt().parse(hover)
    assert block.type == "fence"
    assert "[x](y)<img>" in block.content


def test_a_name_that_stalls_the_demangler_stalls_no_other_request():
    uri = "file:///names.log"
    with BatchingWire() as wire:
        wire.initialize()
        wire.open(uri, f"{BOMB}\nplain\n_Z3fooi\n", "log")
        wire.published(0)
        with wire.together():
            slow, plain = (wire.send("textDocument/hover", at(uri, line, 2)) for line in (0, 1))
        assert wire.reply_to(plain)["result"] is None
        assert slow not in [message.get("id") for message in wire.notifications]
        assert "Too complex" in str(wire.reply_to(slow)["result"])
        assert "foo(int)" in str(wire.ask("textDocument/hover", at(uri, 2, 2))["result"])
