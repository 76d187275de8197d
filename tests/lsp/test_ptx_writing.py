"""Diagnostics, fixes, completion, signature help, rename, formatting and normalising."""

import re

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.lsp.kernels import BROKEN, MODULE, VALID

TABS = types.FormattingOptions(tab_size=4, insert_spaces=False)


async def errors(buffer):
    return [one for one in await buffer.diagnostics() if one.severity == types.DiagnosticSeverity.Error]


@pytest.mark.parametrize(
    "uri",
    [
        "untitled:Untitled-1",
        "file:///c%3A/My%20Kernels/caf%C3%A9.ptx",
        "file:///C:/a b/é.ptx",
        "file://host/share/k.ptx",
    ],
)
async def test_error_is_on_the_operand_and_goes_when_it_is_mended(editor, uri):
    buffer = editor.open(MODULE.replace("%r5, %r5, 1", "%r5, %r5, %rd1"), uri=uri)
    foreign, operand = await errors(buffer)
    assert (buffer.text_of(foreign.range), foreign.code) == ("😀", "non-ascii")
    assert (buffer.text_of(operand.range), operand.code) == ("%rd1", "operand-type")
    assert "64" in operand.message
    buffer.replace("%r5, %r5, %rd1", "%r5, %r5, 1")
    buffer.replace("😀", "")
    assert await errors(buffer) == []


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [("setp.lt", "estp.lt"), ("[table+4];", "[table+4]"), ("[count]", "[cuont]"), ("%rd<3>", "%rd<1>")],
)
async def test_quick_fix_mends_the_file(editor, right, wrong, ending):
    buffer = editor.open(VALID.replace(right, wrong).replace("\n", ending))
    [error] = await errors(buffer)
    fix, *_ = await buffer.ask(
        "codeAction", range=error.range, context=types.CodeActionContext([error], ["quickfix"])
    )
    assert fix.diagnostics[0].code == error.code
    buffer.apply(fix.edit)
    assert await errors(buffer) == []


async def test_diagnostics_are_capped_worst_first_and_rules_can_be_turned_off(editor):
    text = VALID.replace("\t.reg .pred", "\t.reg .b32 idle;\n\t.reg .pred")
    buffer = editor.open(
        text.replace(
            "\tret;\n}\n.file",
            "".join(f"\tneg.s32 %r5, %rd{n % 2 + 1};\n" for n in range(5)) + "\tret;\n}\n.file",
        )
    )
    [unused] = [one for one in await buffer.diagnostics() if buffer.text_of(one.range) == "idle"]
    assert list(unused.tags) == [types.DiagnosticTag.Unnecessary]
    await editor.configure(maxDiagnostics=3)
    assert [one.code for one in await buffer.diagnostics()] == [*["operand-type"] * 3, "too-many-problems"]
    await editor.configure(disabledRules=["operand-type"])
    assert await errors(buffer) == []


async def offered(editor, typed, base=MODULE, old="mov.u32 %r5, 0;"):
    buffer = editor.open(base.replace(old, typed.replace("‸", "")))
    place = base[: base.index(old)][-20:] + (typed if "‸" in typed else f"{typed}‸")
    items = sorted((await buffer.ask("completion", place)).items, key=lambda item: item.sort_text)
    return [item.label for item in items], buffer, items


COMPLETIONS = [
    ("ad", {"add", "ld", "cp.async"}, {"wgmma.mma_async", "%r1"}),
    ("@%p1 ", {"bra"}, {"%p1"}),
    ("@", {"%p1"}, {"%r1", "bra"}),
    ("ld.", {"global", "v4", "u32"}, {"rn", "shared::cluster"}),
    ("ld.global.", {"nc", "f32"}, {"shared", "global"}),
    ("/* 😀 */ add.rn.‸ %f1, %f1, %f1;", {"f32", "ftz"}, {"s32", "rz", "bf16"}),
    ("add.f32 %f1, ", {"%f2", "%r1"}, {"%rd1", "%p1", "%tid.x", "table", "$L__BB1_4"}),
    ("add.s64 %rd1, %rd1, %", {"%rd2"}, {"%r1", "%f1"}),
    ("setp.eq.s32 ", {"%p1"}, {"%r1"}),
    ("mov.u32 %r1, %t", {"%tid.x"}, {"%r2"}),
    ("mov.u32 %", {"%r1"}, {"%tid.x"}),
    ("ld.param.u32 %r1, [‸];", {"count"}, {"table", "tile", "value", "param0"}),
    ("ld.shared.v2.f32 {%f1, ", {"%f2"}, {"%p1", "tile"}),
    ("ld.shared.f32 %f1, [", {"tile", "scratch", "%r1"}, {"table", "%f1"}),
    ("bra ", {"$L__BB1_4"}, {"%r1", "table"}),
    ("ld.global.f32 %f1, ", {"[%rd1]", "[table]"}, {"%rd1", "[tile]"}),
    ("ld.global.f32 %f1, [", {"%rd1", "table"}, {"%r1", "%clock64"}),
    ("ld.global.f32 %f1, [%rd1+", set(), {"%rd1", "table"}),
    ("ld.global.v2.u32 {", {"%r1"}, {"%tid.x"}),
    ("add.s32 %r1, ", {"%r2"}, {"_ZN2ns5twiceEf"}),
    ("add.s32 %r1, %r2 ", set(), {"%r2"}),
    ("add.s32 %r1, %r2, 1", set(), {"%r1"}),
    ("mov.u64 %rd1, ", {"_ZN2ns5twiceEf", "table", "%clock64"}, {"%r1"}),
    ("call ", {"_ZN2ns5twiceEf", "%rd1"}, {"%f1", "%r1", "$L__BB1_4", "_Z5scaleiPf"}),
    ("call (%f1), ", {"_ZN2ns5twiceEf"}, {"table", "count"}),
    ("call (%f1), _ZN2ns5twiceEf, (", {"%f2"}, {"%rd1", "%p1", "table"}),
    ("call (%f1), _ZN2ns5twiceEf, (%f2, ", set(), {"%f2"}),
    ("shfl.sync.up.b32 %r1|", {"%p1"}, {"%r2"}),
    ("mov.pred %p1, ", {"%p0"}, {"_ZN2ns5twiceEf", "%is_explicit_cluster"}),
    ("mov.u32 %r1, %", {"%laneid"}, {"%clusterid.x"}),
    ("cvta.shared.u64 %rd1, ", {"tile"}, {"_ZN2ns5twiceEf"}),
    ("st.param.u32 [", set(), {"count"}),
    ("tex.1d.v4.f32.f32 {%f1, %f1, %f1, %f1}, [%rd1, {", {"%f2"}, {"%p1", "%rd1", "table"}),
    ("tex.a1d.v4.f32.f32 {%f1, %f1, %f1, %f1}, [%rd1, {", {"%r1"}, {"%f2"}),
    ("ld.global.b32 { ", {"%r1"}, {"%p1"}),
    ("mov.b64 {", {"%r1"}, {"%p1"}),
    ("} .func old(.param .b32 a)\n.visibl‸e .func older()\n.entry k() {", {".visible"}, {".noreturn"}),
    (".reg .v2 .f32 v; neg.f32 %f1, v.", {"v.x", "v.y"}, {"v.z"}),
    ("list: .branchtargets ", {"$L__BB1_4"}, {"%r1"}),
    ("list: .calltargets ", {"_ZN2ns5twiceEf"}, {"table"}),
    (".shared .align 4 .", {".b8"}, {".global", ".shared"}),
    ("} .entry k()\n.maxnreg 32\n.", {".reqntid"}, {".maxnreg", ".reg", ".noreturn", ".explicitcluster"}),
    (".reg .b32 ", set(), {".ptr"}),
    ("} .entry k(.", {".param"}, {".reg", ".global"}),
    ("} .entry k(.param .u64 .ptr .", {".global", ".align"}, {".reg"}),
    ("} .func f(.", {".param", ".reg"}, {".global"}),
    ("} .visible .", {".entry", ".global"}, {".reg", ".local"}),
    (".", {".reg", ".local"}, {".entry", ".version"}),
    (".reg .", {".pred", ".b32", ".v4"}, {".entry"}),
]


@pytest.mark.parametrize(("typed", "present", "absent"), COMPLETIONS, ids=[case[0] for case in COMPLETIONS])
async def test_completion_offers_only_what_can_follow(editor, typed, present, absent):
    labels, _, _ = await offered(editor, typed)
    assert (present - set(labels), absent & set(labels)) == (set(), set())


@pytest.mark.parametrize(
    "typed", [".version 8.0", ".target sm_80", ".target sm_80, debug", ".func f() .noreturn"]
)
async def test_a_line_that_is_whole_gets_no_offer_for_enter_to_take(editor, typed):
    assert (await offered(editor, typed[:-1], old=".target sm_80"))[0] != []
    assert (await offered(editor, typed, old=".target sm_80"))[0] == []


@pytest.mark.parametrize(
    ("typed", "word"), [("call.uni", "uni"), ("cvt", "cvt"), ("neg.s32 %r2, %r1", "%r1")]
)
async def test_a_whole_word_is_the_first_offer(editor, typed, word):
    assert (await offered(editor, typed, MODULE.replace("%r<9>", "%r<99>")))[0][:1] in ([word], [])


async def test_completion_follows_the_target_and_replaces_the_typed_part(editor):
    assert "wgmma.mma_async" in (await offered(editor, "wg", MODULE.replace("sm_80", "sm_90a")))[0]
    assert "sm_90" in (await offered(editor, ".target sm", old=".target sm_80"))[0]
    assert (await offered(editor, "// add."))[0] == []
    assert (await offered(editor, "neg.s32 %r1, "))[0][0] == "%r7"
    wide = MODULE.replace("%r<9>", "%r<900000>")
    assert "%r77712" in (await offered(editor, "neg.s32 %r1, %r7771", wide))[0]
    for typed, label, result in [
        ("/*😀*/ld.gl", "global", "/*😀*/ld.global\n"),
        ("mov.u32 %r1, %tid.", "%tid.y", ", %tid.y\n"),
    ]:
        labels, buffer, items = await offered(editor, typed)
        assert result in buffer.edited([items[labels.index(label)].text_edit])


async def test_signature_help_marks_the_operand(editor):
    buffer = editor.open(
        MODULE.replace("mov.u32 %r5, 0;", "mad.wide.s32 %rd1, %r1, \n\tst.global.v2.f32 [%rd1], {%f1, ")
    )
    for place, label in [
        ("mad.wide.s32 ‸", "d: .s64"),
        ("%rd1, %r1, ‸", "b: .s32"),
        ("*/ add.s32 %r5, ‸", "a: .s32"),
        ("call.uni (‸", "(results)"),
        ("(retval0),\n\t‸", "function"),
        ("\t(‸param0)", "value: .b32"),
    ]:
        found = await buffer.ask("signatureHelp", place)
        signature = found.signatures[found.active_signature]
        assert signature.label[slice(*signature.parameters[found.active_parameter].label)] == label
    assert await buffer.ask("signatureHelp", ".reg .b32 ‸") is None


async def test_each_signature_has_its_own_sentence(editor):
    buffer = editor.open(MODULE.replace("mov.u32 %r5, 0;", "bar.sync 3, 64;"))
    found = await buffer.ask("signatureHelp", "bar.sync 3, ‸")
    assert ["`count`" in one.documentation.value for one in found.signatures] == [False, True]
    assert found.active_signature == 1


@pytest.mark.parametrize(
    "text", [MODULE, BROKEN, MODULE.replace("\n", "\r\n")], ids=["sound", "broken", "crlf"]
)
async def test_rename(editor, text):
    buffer = editor.open(text)
    ending = "\r\n" if "\r" in text else "\n"

    async def renamed(place, name):
        return buffer.edited(await buffer.ask("rename", place, new_name=name))

    assert buffer.text_of(await buffer.ask("prepareRename", "*/ add.s32 %‸r5")) == "%r5"
    assert await buffer.ask("prepareRename", "%‸tid") is None
    assert await renamed("%p1, ‸%r5", "%i") == text.replace("%r5", "%i").replace(
        "%r<9>;", f"%r<9>;{ending}\t.reg .b32 %i;"
    )
    assert await renamed("‸%rd<3>", "%ptr") == text.replace("%rd", "%ptr")
    assert await renamed("bra ‸$L", "loop") == text.replace("$L__BB1_4", "loop")
    assert await renamed("\t_ZN‸2", "twice") == text.replace("_ZN2ns5twiceEf", "twice")
    assert (await renamed("[param0], ‸%r7", "bits")).count("bits") == 3


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("%r6", "in use"),
        ("table", "in use"),
        ("param0", "in use"),
        ("%laneid", "special"),
        ("a b", "identifier"),
        ("", "identifier"),
        ("inlined_at", "identifier"),
    ],
)
async def test_rename_that_would_change_the_program_is_refused(editor, name, reason):
    with pytest.raises(JsonRpcException, match=reason):
        await editor.open(MODULE).ask("rename", "%p1, ‸%r5", new_name=name)


async def test_a_name_that_another_module_defines_cannot_be_renamed(editor):
    buffer = editor.open(f"{MODULE}.extern .func free(.param .b64 p);\n.extern .global .u32 far;\n")
    for place in ("free", "far;"):
        with pytest.raises(JsonRpcException, match="outside this file"):
            await buffer.ask("rename", place, new_name="other")
    assert "[other]" in buffer.edited(await buffer.ask("rename", "dynamic", new_name="other"))


UNTIDY = """\
  .version   8.0
.target sm_80
.global.u32 t[2]={1,-2};
.entry k( .param.u64 a,
.param .u32 b )
   {
.reg.b32 %r <4> ;   // registers 😀
      /* kept
   as is */
   top :
@ ! %p1   ld .global.v2.u32 { %r1,%r2 } ,[ %rd1 + -4 ] ;
  frob ]]   %r1;
{
  // inner
mov.u32 %r1,%tid.x;  add.s32 %r1,%r1,2*3;  
}
}
"""  # noqa: W291
TIDY = """\
.version 8.0
.target sm_80
.global .u32 t[2] = {1, -2};
.entry k(.param .u64 a,
\t.param .u32 b)
{
\t.reg .b32 %r<4>;   // registers 😀
      /* kept
   as is */
top:
\t@!%p1 ld.global.v2.u32 {%r1, %r2}, [%rd1+-4];
  frob ]]   %r1;
\t{
\t\t// inner
\t\tmov.u32 %r1, %tid.x; add.s32 %r1, %r1, 2 * 3;
\t}
}
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_formatting_keeps_comments_and_broken_lines(editor, ending):
    buffer = editor.open(UNTIDY.replace("\n", ending))
    spaces = types.FormattingOptions(tab_size=2, insert_spaces=True)
    edits = await buffer.ask("rangeFormatting", range=buffer.range("%tid.x"), options=spaces)
    assert [edit.new_text for edit in edits] == ["    mov.u32 %r1, %tid.x; add.s32 %r1, %r1, 2 * 3;"]
    buffer.apply(await buffer.ask("formatting", options=TABS))
    assert buffer.text == TIDY.replace("\n", ending)
    assert await buffer.ask("formatting", options=TABS) == []


async def test_a_long_file_is_formatted_and_normalised_in_one_edit(editor):
    buffer = editor.open(
        VALID.replace("\tadd.f32 %f1, %f2, %f2;\n", "add.f32 %f1,%f2,%f2;\n" * 2500).rstrip()
    )
    [edit] = await buffer.ask("formatting", options=TABS)
    assert buffer.edited([edit]).count("\tadd.f32 %f1, %f2, %f2;\n") == 2500
    [action] = await buffer.actions()
    assert len(re.findall(r"add.f32 %f\d{2,},(%f\d{2,}),\1;\n", buffer.edited(action.edit))) == 2500
    assert buffer.edited(action.edit).endswith('}\n.file 1 "scale.cu"')


@pytest.mark.parametrize(
    "text", [MODULE, BROKEN, MODULE.replace("\n", "\r\n")], ids=["sound", "broken", "crlf"]
)
async def test_normalise_action(editor, text):
    buffer = editor.open(text)
    [action] = await buffer.actions(only=["source.normalize"])
    buffer.apply(action.edit)
    assert buffer.text.startswith(".version")
    for part in (
        ".reg .f32 %f<100000>;",
        "bra $L__BB0_",
        "// callseq 0, 0",
        '.file 1 "scale.cu"',
        "_Z5scaleiPf",
    ):
        assert part in buffer.text
    assert await buffer.actions(only=["source"]) == []
