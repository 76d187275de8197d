"""Hover, navigation, the outline and annotations, on a sound file, a broken one, and one with CRLF."""

import pytest
from lsprotocol import types

from tests.lsp.kernels import BROKEN, MODULE, VALID


@pytest.fixture(params=[MODULE, BROKEN, MODULE.replace("\n", "\r\n")], ids=["sound", "broken", "crlf"])
def text(request):
    return request.param


HOVERS = {
    "f‸ma.rn": [
        "fma.rn.f32 d: .f32, a: .f32",
        "`.rn`",
        "nearest",
        "sm_20",
        "https://docs.nvidia.com/",
        "-fma",
    ],
    "😀 */ add.s‸32": ["add.s32 d: .s32", "`.s32`"],
    "add.s32 %r5, ‸%r5": [".reg .b32 %r5", "mov.u32 %r5, %tid.x;", "add.s32 %r5, %r5, 1;"],
    "%r5, ‸%r7": ["ld.param.u32 %r7, [count];"],
    "[param0], ‸%r7": ["mov.b32 %r7, %f1;"],
    "‸%r<9>": [".reg .b32 %r<9>", "9 registers", "`%r8`"],
    "0f3F‸C": ["1.5"],
    "%tid.‸x": [".u32 %tid.x", "within its block", "special-registers-tid"],
    ".max‸ntid": ["maxntid", "https://docs.nvidia.com/"],
    "[‸table+4": [".global .align 16 .f32 table[8]", "32 bytes", "aligned to 16"],
    "[‸out]": ["Kernel parameter: 8 bytes, aligned to 8, at offset 8"],
    "_Z5‸scale": [
        "scale(int, float*)",
        "16 bytes of parameters",
        "| `out` | `.u64` | 8 | 8 |",
        "104 bytes",
        "`dynamic`",
    ],
    "\t_ZN‸2ns": ["ns::twice(float)", "| result | `.b32` | 4 |"],
    "$L‸__BB1_4:": ["@%p1 bra $L__BB1_4;"],
}


async def test_hovers(editor, text):
    buffer = editor.open(text)
    for place, parts in HOVERS.items():
        shown = await buffer.hover(place)
        assert [part for part in parts if part not in shown] == [], shown
    assert "mov.u32 %r5, 0;" not in await buffer.hover("add.s32 %r5, ‸%r5")
    assert await buffer.hover("‸😀") is None
    assert buffer.text_of((await buffer.ask("hover", "*/ a‸dd")).range) == "add.s32"


@pytest.mark.parametrize(
    ("statement", "value"),
    [
        ("mov.f32 %f1, ‸0f3DCCCCCD;", "`0.1`"),
        ("mov.f32 %f1, ‸0fFF800000;", "`-inf`"),
        ("mov.f64 %fd1, ‸0d400921FB54442D18;", "`3.141592653589793`"),
        ("mov.f32 %f1, ‸1.5;", "`0f3FC00000`"),
        ("mov.b32 %r1, ‸1065353216;", "as f32: `1.0`"),
        ("and.b32 %r1, %r1, -‸16;", "`0xFFFFFFF0`"),
        ("mov.b16 %rs1, ‸0x3E00;", "as f16: `1.5`"),
        ("mov.b16 %rs1, ‸0x3FC0;", "as bf16: `1.5`"),
        ("add.s16 %rs1, %rs1, -‸2;", "`0xFFFE`"),
        ("mov.u32 %r1, ‸017;", "`15`"),
    ],
)
async def test_literals(editor, statement, value):
    buffer = editor.open(VALID.replace("mov.u32 %r5, 0;", statement.replace("‸", "")))
    assert value in await buffer.hover(statement)


async def test_definition_of_a_register_is_the_writes_that_reach_it(editor, text):
    buffer = editor.open(text)

    async def lines(place, method="definition"):
        return [buffer.line_of(location.range) for location in await buffer.ask(method, place)]

    increment = "/* 😀 */ add.s32 %r5, %r5, 1;"
    assert await lines("add.s32 %r5, ‸%r5") == ["mov.u32 %r5, %tid.x;", increment]
    assert await lines("%p1, ‸%r5") == [increment]
    assert await lines("%p1, ‸%r5", "declaration") == [".reg .b32 %r<9>;"]
    assert await lines("bra ‸$L") == ["$L__BB1_4:"]
    assert await lines("[‸table") == [".global .align 16 .f32 table[8];"]
    [write] = await buffer.ask("definition", "%p1, ‸%r5")
    assert (buffer.text_of(write.range), write.range.start) == ("%r5", buffer.position("add.s32 ‸%r5"))

    buffer.replace("mov.u32 %r5, %tid.x", "@%p1 mov.u32 %r5, %tid.x")
    assert await lines("[tile], ‸%r5") == ["mov.u32 %r5, 0;", "@%p1 mov.u32 %r5, %tid.x;"]
    buffer.replace("\tst.shared.u32 [tile]", "\tret;\n\tst.shared.u32 [tile]")
    assert "No write reaches" in await buffer.hover("[tile], ‸%r5")


async def test_each_component_of_a_vector_has_its_own_writes(editor):
    load, first, second = "ld.global.v2.f32 v, [table];", "mov.f32 v.x, 1.0;", "mov.f32 v.r, 2.0;"
    uses = "add.f32 %f1, v.x, v.y; st.global.v2.f32 [table], v;"
    body = "\n".join([".reg .v2 .f32 v;", load, first, second, uses])
    buffer = editor.open(VALID.replace("mov.u32 %r5, 0;", body))
    for place, writes in [("%f1, ‸v.x", [second]), ("‸v.y", [load]), ("], ‸v;", [load, second])]:
        assert [buffer.line_of(one.range) for one in await buffer.ask("definition", place)] == writes


async def test_references_and_highlights_respect_scopes(editor, text):
    buffer = editor.open(text)
    found = await buffer.ask("references", "‸%r7, [count]", context=types.ReferenceContext(False))
    assert [buffer.line_of(one.range) for one in found] == [
        "ld.param.u32 %r7, [count];",
        "setp.lt.s32 %p1, %r5, %r7;",
    ]
    found = await buffer.ask("references", "‸scratch[", context=types.ReferenceContext(True))
    assert [buffer.text_of(one.range) for one in found] == ["scratch"] * 2
    highlights = await buffer.ask("documentHighlight", "%p1, ‸%r5")
    assert [buffer.text_of(one.range) for one in highlights] == ["%r", *["%r5"] * 7]
    assert "".join(one.kind.name[0] for one in highlights) == "TWWRRWRR"


async def test_loc_shows_and_opens_the_source(editor, tmp_path):
    folder = tmp_path / "mes noyaux é"
    folder.mkdir()
    (folder / "scale.cu").write_text("// first\n    out[i] *= ```2```;\n")
    (folder / "scale.ptx").write_text(VALID)
    buffer = editor.open_path(folder / "scale.ptx")
    assert "````cpp\nout[i] *= ```2```;\n````" in await buffer.hover(".l‸oc 1")
    for place in (".loc 1 ‸2", "‸setp"):
        [location] = await buffer.ask("definition", place)
        assert (location.uri, location.range.start) == ((folder / "scale.cu").as_uri(), types.Position(1, 4))
    editor.open("// first\nunsaved();\n", "cuda", (folder / "scale.cu").as_uri())
    assert "unsaved();" in await buffer.hover(".l‸oc 1")

    elsewhere = editor.open(VALID)
    assert await elsewhere.hover(".l‸oc 1") == "From `/build/scale.cu:2:5`"
    assert await elsewhere.ask("definition", ".l‸oc 1") == []


async def test_outline_and_workspace_symbols_are_demangled(editor, text):
    buffer = editor.open(text)
    symbols = await buffer.ask("documentSymbol")
    assert [one.name for one in symbols] == [
        "table",
        "scratch",
        "dynamic",
        "ns::twice(float)",
        "scale(int, float*)",
    ]
    assert [child.name for child in symbols[-1].children] == ["tile", "$L__BB1_4"]
    assert buffer.text_of(symbols[3].selection_range) == "_ZN2ns5twiceEf"
    assert buffer.text_of(symbols[3].range) == text[text.index(".func") : text.index("}") + 1]
    [found] = await editor.request(types.WORKSPACE_SYMBOL, types.WorkspaceSymbolParams("ns::TW"))
    assert (found.name, found.location.uri) == ("ns::twice(float)", buffer.uri)


async def test_workspace_symbols_come_from_saved_files_too_and_follow_their_changes(editor, tmp_path):
    async def search(query):
        found = await editor.request(types.WORKSPACE_SYMBOL, types.WorkspaceSymbolParams(query))
        return [(one.name, one.location.uri) for one in found]

    path = tmp_path / "build é" / "k.ptx"
    path.parent.mkdir()
    path.write_text(VALID)
    folders = [types.WorkspaceFolder(tmp_path.as_uri(), "project")]
    for added, removed, expected in [(folders, [], 1), ([], folders, 0), (folders, [], 1)]:
        change = types.DidChangeWorkspaceFoldersParams(types.WorkspaceFoldersChangeEvent(added, removed))
        editor.client.workspace_did_change_workspace_folders(change)
        assert await search("nstwc") == [("ns::twice(float)", path.as_uri())] * expected
    path.write_text(VALID.replace("5twice", "6thrice"))
    assert await search("ns::t") == [("ns::thrice(float)", path.as_uri())]
    editor.open(VALID, uri=path.as_uri())
    assert await search("ns::t") == [("ns::twice(float)", path.as_uri())]
    path.unlink()


async def test_folding(editor):
    buffer = editor.open(MODULE)
    lines = [line.strip() for line in MODULE.split("\n")]
    folds = {(lines[one.start_line][:12], lines[one.end_line]) for one in await buffer.ask("foldingRange")}
    assert folds == {
        (".func (.para", "ret;"),
        (".visible .en", "ret;"),
        ("{ // callseq", "ld.param.f32 %f2, [retval0];"),
        ("$L__BB1_4:", "ret;"),
    }


async def test_call_hierarchy(editor, text):
    buffer = editor.open(text)
    [callee] = await buffer.ask("prepareCallHierarchy", "\t_ZN‸2ns")
    [call] = await editor.request(
        types.CALL_HIERARCHY_INCOMING_CALLS, types.CallHierarchyIncomingCallsParams(callee)
    )
    assert call.from_.name == "scale(int, float*)"
    assert [buffer.line_of(one) for one in call.from_ranges] == ["_ZN2ns5twiceEf,"]
    [out] = await editor.request(
        types.CALL_HIERARCHY_OUTGOING_CALLS, types.CallHierarchyOutgoingCallsParams(call.from_)
    )
    assert (out.to.name, out.from_ranges) == ("ns::twice(float)", call.from_ranges)


def decoded(buffer, tokens):
    legend = buffer.editor.capabilities.semantic_tokens_provider.legend
    line = column = 0
    for down, right, length, kind, bits in zip(*[iter(tokens.data)] * 5, strict=True):
        line, column = line + down, right + (0 if down else column)
        text = buffer.text_of(
            types.Range(types.Position(line, column), types.Position(line, column + length))
        )
        modifiers = [name for at, name in enumerate(legend.token_modifiers) if bits >> at & 1]
        yield " ".join([text, legend.token_types[kind], *modifiers])


async def test_semantic_tokens(editor, text):
    buffer = editor.open(text)
    visible = await buffer.ask("semanticTokens/range", range=buffer.range("add.s32 %r5, %r5, 1;"))
    assert list(decoded(buffer, visible)) == [
        "add keyword",
        ".s32 type",
        "%r5 variable modification",
        "%r5 variable",
        "1 number",
    ]
    assert "_ZN2ns5twiceEf function" in decoded(
        buffer, await buffer.ask("semanticTokens/range", range=buffer.range("\t_ZN2"))
    )
    assert set(decoded(buffer, await buffer.ask("semanticTokens/full"))) >= {
        "_Z5scaleiPf function declaration",
        "count parameter",
        "%tid variable readonly defaultLibrary",
        "$L__BB1_4 label",
        "table variable static",
        ".rn modifier",
    }


async def test_inlay_hints(editor, text):
    buffer = editor.open(text)
    hints = await buffer.ask("inlayHint", range=buffer.whole())
    assert [(hint.label, hint.position) for hint in hints] == [
        ("1.5", buffer.position("0f3FC00000‸")),
        ("ns::twice", buffer.position("\t_ZN2ns5twiceEf‸")),
    ]
    await editor.configure(inlayHints=False)
    assert await buffer.ask("inlayHint", range=buffer.whole()) == []


async def test_each_number_of_a_table_is_read_on_its_own(editor):
    floats = "0f3F800000,0f3FC00000, 0f40000000,0f40400000,0f40800000,0f40A00000"
    buffer = editor.open(
        f".version 8.0\n.target sm_80\n.global .f32 t[] = {{\n{floats},\n0.0}};\n"
        ".global .s32 u[] = {\n1,2,-17,4,5,6,7,\n8};\n"
    )
    assert "`2.0`" in await buffer.hover("0f40000000")
    assert "0xFFFFFFEF" in await buffer.hover("17")
    hints = await buffer.ask("inlayHint", range=types.Range(types.Position(0, 0), types.Position(5, 0)))
    assert [hint.label for hint in hints] == ["1.0", "1.5", "2.0", "3.0", "4.0", "5.0"]
    assert hints[2].position == types.Position(3, floats.index(",0f40400000"))
