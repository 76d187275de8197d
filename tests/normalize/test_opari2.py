import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tools import program
from traceformats.normalize import apply_edits, opari2, opari2_descriptors
from warplens.normalizing import recognize

CASES = Path(__file__).parent / "opari2"
FLOW = (CASES / "flow.f90.opari.inc").read_text()
EXPECTED = (CASES / "flow.f90.opari.inc.expected").read_text()
COMPILERS = {".c": "gcc", ".cpp": "g++", ".f": "gfortran", ".f90": "gfortran"}
# With a space, a colon, a star, something like a location, and characters that a cut can split.
ODD_FOLDER = "a much longer folder/cbx:1:2*y/" + "é" * 40


def normalized(text):
    return apply_edits(text, opari2.normalize(text).edits)


def read(path):
    return path.read_bytes().decode(errors="surrogateescape")


def instrument(folder, source, *options):
    """The text of each file that OPARI2 writes."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, folder)
    subprocess.run([program("opari2"), *options, source.name], cwd=folder, check=True, capture_output=True)
    return {path.name: read(path) for path in folder.iterdir() if path.name != source.name}


@pytest.mark.parametrize("name", ["heat.c", "grid.cpp", "wave.f", "flow.f90", "scoped.f90", "traps.f90"])
def test_two_folders_give_the_same_bytes_which_compile(tmp_path, name):
    first, second = (instrument(tmp_path / folder, CASES / name) for folder in ("a", ODD_FOLDER))
    assert len(first) == 2
    for file_name, text in first.items():
        assert text != second[file_name]
        assert recognize(text, file_name).name == "opari2"
        result = normalized(text)
        assert result == normalized(second[file_name]) == normalized(result)
        assert normalized(text.replace("\n", "\r\n")) == result.replace("\n", "\r\n")
        (tmp_path / file_name).write_text(result)
    [source] = tmp_path.glob("*.mod.*")
    command = [program(COMPILERS[Path(name).suffix]), "-fopenmp", "-c", source.name]
    strict = ["-Werror=character-truncation"] if ".f" in name else []
    subprocess.run(command + strict, cwd=tmp_path, check=True)


@pytest.mark.parametrize("suffix", [".f", ".f90"])
@pytest.mark.parametrize("form", ["--fix-form", "--free-form"])
def test_with_paths_kept_descriptors_are_written_exactly_as_opari2_does(tmp_path, monkeypatch, suffix, form):
    # Region names of every length put the end of a descriptor at every place in a piece.
    regions = (f"!$pomp inst {end}(r{'x' * n})" for n in range(46) for end in ("begin", "end"))
    source = tmp_path / f"lengths{suffix}"
    source.write_text("\n".join(["      program p", *regions, "      end", ""]))
    monkeypatch.setattr(opari2_descriptors, "_base_name", lambda path: path)
    for folder in ("a", "a" * 12):
        text = instrument(tmp_path / folder, source, form)[f"{source.name}.opari.inc"]
        assert text.count("opari2_ctc_46") >= 1
        assert opari2_descriptors.normalize(text) == ([], [])


def test_preprocessed_source_has_its_include_and_markers_reduced(tmp_path):
    source = tmp_path / "p.c"
    body = "int f(void) {\n#pragma omp parallel\n{}\n}\n"
    source.write_text(f'# 1 "/usr/include/a.h" 1 3\n___POMP2_INCLUDE___\n# 1 "/src/p.c" 2\n{body}')
    text = instrument(tmp_path / "a", source, "--preprocessed")["p.mod.c"]
    assert recognize(text, "p.mod.c").name == "opari2"
    lines = normalized(text).splitlines()
    assert {'# 1 "a.h" 1 3', '#include "p.c.opari.inc"'} <= set(lines)
    assert not any("/" in line for line in lines)


def test_line_markers_in_the_users_raw_strings_stay(tmp_path):
    kept = 'auto shader = u8R"x(\n#line 1 "glsl/a.vert"\n)" \n# 3 "x/y"\n)x";\n'
    no_openings = '// R"(\n/* R"( */ auto s = "R"; int R = \'"\';\n#line 9 "gen/p.y"\n'
    parallel = "\n#pragma omp parallel\n{}\n"
    source = tmp_path / "r.cpp"
    source.write_text(f'{no_openings}{kept}void f() {{{parallel}}}\nauto jit = R"({parallel})";\n')
    first, second = (normalized(instrument(tmp_path / folder, source)["r.mod.cpp"]) for folder in "ab")
    assert (first, kept in first, '#line 9 "p.y"' in first) == (second, True, True)


def test_a_file_with_no_regions_is_still_recognised(tmp_path):
    source = tmp_path / "none.f90"
    source.write_text("program none\nend\n")
    for file_name, text in instrument(tmp_path / "a", source).items():
        assert recognize(text, file_name).name == "opari2"
        assert str(tmp_path) not in normalized(text)


def test_the_worked_example_keeps_its_schedule():
    assert normalized(FLOW) == EXPECTED


def test_a_c_descriptor_and_its_init_routines():
    text = """\
#define opari2_ctc_1 "79*regionType=for*sscl=/a b/h.c:1:1*escl=/a b/h.c:2:2*hasSchedule=dynamic,8/2**"
void POMP2_Init_reg_yj1aslb0rgpx2_15()
void POMP2_USER_Init_reg_yj1aslb0rgpx2_1()
"""
    assert normalized(text).splitlines() == [
        '#define opari2_ctc_1 "69*regionType=for*sscl=h.c:1:1*escl=h.c:2:2*hasSchedule=dynamic,8/2**"',
        "void POMP2_Init_reg_000_15()",
        "void POMP2_USER_Init_reg_000_1()",
    ]


@pytest.mark.parametrize(
    "line",
    [
        *(CASES / "traps.f90").read_text().splitlines()[2:-1],
        '#include "sub/dir/mine.h"',
        '#line 7 "a.c" // from "x/y"',
        'print *, "POMP2_Init_reg_mine_2", a/cb12/c',
        'character(len=9) :: s = "9*regionType=do*sscl=/a/b:1:1*escl=/a/b:2:2**"',
        "pomp_tpd = pomp2_lib_get_max_threads() ! opari2_region_12 POMP2_DLIST_00002",
    ],
)
def test_the_users_own_code_is_never_touched(line):
    assert normalized(f"{FLOW}{line}\n") == f"{EXPECTED}{line}\n"


def test_uninstrumented_source_is_not_recognised():
    for name in ("heat.c", "grid.cpp", "wave.f", "traps.f90"):
        assert recognize((CASES / name).read_text(), name) is None
    assert recognize('#line 1 "/a/parser.y"\n// see x.opari.inc\n', "parser.c") is None


@pytest.mark.parametrize("end", ['flow.f90:5:5*"//&\n', "15:15*userReg", "15:15*userRegionName=step**"])
def test_a_file_that_ends_inside_a_descriptor_is_reported(end):
    text = FLOW[: FLOW.index(end) + len(end)]
    edits, [problem] = opari2.normalize(text)
    assert edits == []
    assert problem.message.startswith("opari2_ctc_1 is cut short")


def test_a_broken_descriptor_spares_its_neighbours():
    text = FLOW.replace('      "l=/src/build/a/flow.f90:14:14**"\n', "")
    edits, [problem] = opari2.normalize(text)
    assert "opari2_ctc_2" in problem.message
    assert apply_edits(text, edits).count("/src/build") == 1


def test_a_base_name_that_an_editor_has_damaged_is_left():
    text = FLOW.replace("flow.f90:6:6", "fl\ufffdw.f90:6:6")
    assert ["lost bytes" in problem.message for problem in opari2.normalize(text).problems] == [True]


@given(
    st.lists(
        st.tuples(st.integers(0, len(FLOW)), st.integers(0, 3), st.text('/*:1"&\n x', max_size=3)), max_size=4
    )
)
def test_damaged_output_is_normalised_once_and_for_all(damage):
    text = FLOW
    for offset, removed, inserted in damage:
        text = text[:offset] + inserted + text[offset + removed :]
    once = normalized(text)
    assert normalized(once) == once
    assert once.count("INTEGER") == text.count("INTEGER")
