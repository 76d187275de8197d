import pytest

from tests.tools import ROOT

FILE, REWRITE = ["source.normalize"], ["refactor.rewrite"]
OPARI2 = ROOT / "tests" / "normalize" / "opari2"

ATP = """\
TraceFileVersion=3.2
DisplayName=😀 _Z5scalePfi
=====hsa Kernel Timestamp Output=====
3
{} 0x1 10 20 gfx803 {{42}} 0 0
{} 0x2 20 30 gfx803 {{42}} 0 0
{} 0x3 30 40 gfx803 {{42}} 0 0
"""
MANGLED = "_Z4fillIfLi4EEvPT_", "Z5scalePfi", "_Z5scalePdi"
SHORT = "fill<float&comma;&nbsp;4>", "scale(float*&comma;&nbsp;int)", "scale(double*&comma;&nbsp;int)"


async def edited(buffer, *arguments, **keywords):
    [action] = await buffer.actions(*arguments, **keywords)
    return buffer.edited(action.edit)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
async def test_a_whole_atp_file(editor, newline):
    buffer = editor.open(ATP.format(*MANGLED).replace("\n", newline), "atp")
    [action] = await buffer.actions(only=FILE)
    buffer.apply(action.edit)
    assert buffer.text == ATP.format(*SHORT).replace("\n", newline)
    assert await buffer.actions(only=FILE) == []


async def test_the_name_under_the_cursor_stays_distinct_from_the_rest_of_the_file(editor):
    buffer = editor.open(ATP.format(*MANGLED), "atp")
    assert await edited(buffer, "_Z5scale‸Pdi", only=REWRITE) == ATP.format(*MANGLED[:2], SHORT[2])
    assert await buffer.actions("gfx803", only=REWRITE) == []


async def test_a_selection_takes_every_name_that_it_touches(editor):
    buffer = editor.open(ATP.format(*MANGLED), "atp")
    selection = "PT_ 0x1 10 20 gfx803 {42} 0 0\nZ5scalePfi 0x2 20 30 gfx803 {42} 0 0\n"
    assert await edited(buffer, selection=selection, only=REWRITE) == ATP.format(*SHORT[:2], MANGLED[2])


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("csv", "Note,Name\n😀,_Z1kif\n", 'Note,Name\n😀,"k(int, float)"\n'),
        ("csv", "😀,_Z1kif\n", '😀,"k(int, float)"\n'),
        ("plaintext", "Note,Name\n😀,_Z1kif\n", 'Note,Name\n😀,"k(int, float)"\n'),
        ("json", '{"😀": "_Z1kif"}', '{"😀": "k(int, float)"}'),
        ("log", "😀 in _Z1kif, twice", "😀 in k(int, float), twice"),
    ],
)
async def test_each_format_is_escaped_its_own_way(editor, language, text, expected):
    buffer = editor.open(text, language)
    assert await edited(buffer, only=FILE) == expected
    assert await edited(buffer, "_Z1‸kif", only=REWRITE) == expected


async def test_the_setting_for_short_names(editor):
    buffer = editor.open("_Z1kif", "log")
    assert await edited(buffer, only=FILE) == "k(int, float)"
    await editor.configure(shortNames=True)
    try:
        assert await edited(buffer, only=FILE) == "k"
    finally:
        await editor.configure()


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("ptx", ".version 8.0\n.target sm_80\n.address_size 64\n.entry _Z1kif() { ret; }\n"),
        ("plaintext", "// saved as text\n.version 8.0\n.target sm_80\n.entry _Z1kif() { ret; }\n"),
        ("cpp", 'void* f = dlsym(library, "_Z1kif");\n'),
        ("python", 'kernel = module.get_function("_Z1kif")\n'),
        ("fortran", 'subroutine k() bind(c, name="_Z1kif")\n'),
    ],
)
async def test_names_in_programs_are_never_rewritten(editor, language, text):
    buffer = editor.open(text, language)
    for action in [*await buffer.actions("_Z1‸kif"), *await buffer.actions(selection="_Z1kif")]:
        assert "_Z1kif" in buffer.edited(action.edit)
    assert await buffer.actions("_Z1‸kif", only=REWRITE) == []


async def test_opari2_output(editor):
    buffer = editor.open_path(OPARI2 / "flow.f90.opari.inc", "fortran")
    [action] = await buffer.actions(only=FILE)
    assert "not for linking" in action.title
    assert buffer.edited(action.edit) == (OPARI2 / "flow.f90.opari.inc.expected").read_text()

    one = await edited(buffer, selection="88*regionType=parallel", only=REWRITE)
    assert "(LEN=64), parameter :: opari2_ctc_2" in one
    assert "(LEN=113), parameter :: opari2_ctc_1" in one


async def test_a_descriptor_that_would_cut_a_character_is_left_to_the_command_line(editor):
    path = "/b/" + "x" * 29 + "é.f"  # The first piece will end inside the é.
    body = f"*regionType=single*sscl={path}:1:1*escl={path}:2:2**"
    text = f'CHARACTER (LEN=1), parameter :: opari2_ctc_1 =&\n      "{len(body.encode()) + 2}{body}"\n'
    assert await editor.open(text, "fortran").actions(only=FILE) == []


async def test_a_long_trace_becomes_one_edit(editor):
    buffer = editor.open("Name,Time\n" + "_Z1kif,1\n" * 5000, "csv")
    [action] = [action for action in await buffer.actions() if action.kind == "source.normalize"]
    assert len(action.edit.changes[buffer.uri]) == 1
    assert buffer.edited(action.edit) == "Name,Time\n" + '"k(int, float)",1\n' * 5000


async def test_a_long_file_with_no_names_gets_no_action(editor):
    assert await editor.open("nothing to see\n" * 5000, "log").actions(only=None) == []
