import gzip
import os
import stat
import subprocess
import sys

import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from tests.tools import EXAMPLES, ROOT, WARPLENS, program, warplens
from tests.traces.made_up import KERNELS
from traceformats.normalize import Edit, apply_edits
from warplens.cli import main
from warplens.cli._diff import unified_diff

BEFORE = b"\xef\xbb\xbfName,Note\r\n_Z1kif,\xff\r\n_Z1gv,2"
AFTER = b'\xef\xbb\xbfName,Note\r\n"k(int, float)",\xff\r\ng(),2'


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "my trace.txt"
    path.write_bytes(BEFORE)
    return path


def normalize(*arguments, stdin=None):
    return CliRunner().invoke(main, ["normalize", *map(str, arguments)], input=stdin, catch_exceptions=False)


def test_printing_keeps_every_other_byte_and_the_file(trace):
    result = subprocess.run([*WARPLENS, "normalize", trace], capture_output=True, check=True)
    assert (result.stdout, result.stderr, trace.read_bytes()) == (AFTER, b"", BEFORE)


def test_the_example():
    result = warplens("normalize", EXAMPLES / "traces" / "legacy.atp")
    rows = result.stdout.partition("Kernel Timestamp Output=====\n")[2].partition("=====")[0].splitlines()[1:]
    assert [row.split()[0] for row in rows] == [
        "vector_add",
        "blas::axpy<float&comma;&nbsp;4>",
        "main::$_0",
        "main::$_1",
        "scale(float*&comma;&nbsp;int)",
        "scale(double*&comma;&nbsp;int)",
        "vector_add",
    ]


def test_short_names_from_standard_input():
    assert normalize("--short", "-", stdin=BEFORE).stdout_bytes == AFTER.replace(
        b'"k(int, float)"', b"k"
    ).replace(b"g()", b"g")


@pytest.mark.skipif(sys.platform == "win32", reason="optional: needs POSIX modes and links")
def test_in_place_replaces_the_target_of_a_link_atomically_and_keeps_its_mode(trace):
    trace.chmod(0o651)
    link = trace.with_name("link")
    link.symlink_to(trace.name)
    with trace.open("rb") as reader:
        assert normalize("--in-place", link).exit_code == 0
        assert reader.read() == BEFORE
    assert link.is_symlink()
    assert (trace.read_bytes(), stat.S_IMODE(trace.stat().st_mode)) == (AFTER, 0o651)
    assert sorted(trace.parent.iterdir()) == [link, trace]

    inode = trace.stat().st_ino
    assert normalize("--in-place", trace).exit_code == 0
    assert trace.stat().st_ino == inode


def test_a_failed_write_loses_nothing(trace, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    result = normalize("--in-place", trace)
    assert result.exit_code == 2
    assert "No space left" in result.stderr
    assert trace.read_bytes() == BEFORE
    assert list(trace.parent.iterdir()) == [trace]


@pytest.mark.skipif(sys.platform == "win32", reason="optional: needs POSIX groups")
def test_a_colleagues_file_keeps_its_group(trace, monkeypatch):
    granted = []

    def chown(path, owner, group):
        if owner != -1:
            raise PermissionError
        granted.append(group)

    monkeypatch.setattr("os.chown", chown)
    assert normalize("--in-place", trace).exit_code == 0
    assert granted == [trace.stat().st_gid]


def test_extended_attributes_are_kept_but_not_the_age(trace):
    try:
        os.setxattr(trace, "user.origin", b"node 7")  # Access lists are stored in the same way.
    except (AttributeError, OSError):
        pytest.skip("optional: needs extended attributes")
    os.utime(trace, (1, 1))
    assert normalize("--in-place", trace).exit_code == 0
    assert (os.getxattr(trace, "user.origin"), trace.stat().st_mtime > 1) == (b"node 7", True)


@pytest.mark.parametrize(("is_folder", "cause"), [(False, "file is read-only"), (True, "is not writable")])
def test_what_may_not_be_written_is_named(trace, monkeypatch, is_folder, cause):
    monkeypatch.setattr("os.access", lambda path, _: path.is_dir() != is_folder)  # No mode would stop root.
    result = normalize("--in-place", trace)
    assert (result.exit_code, cause in result.stderr, trace.read_bytes()) == (2, True, BEFORE)


@pytest.mark.skipif(sys.platform != "linux", reason="optional: needs /proc")
@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_a_trace_that_an_idle_profiler_has_open_is_left_alone(trace, mode):
    with trace.open(mode) as profiler:
        result = warplens("normalize", "--in-place", trace)
        profiler.seek(0, os.SEEK_END)
        profiler.write(b"\r\nlate,3")
    assert (result.returncode, "is writing" in result.stderr) == (2, True)
    assert trace.read_bytes() == BEFORE + b"\r\nlate,3"
    assert list(trace.parent.iterdir()) == [trace]


def test_rows_that_a_running_profiler_adds_are_not_lost(trace, monkeypatch):
    def apply_while_it_grows(text, edits):
        trace.write_bytes(BEFORE + b"\r\nlate,3")
        return apply_edits(text, edits)

    monkeypatch.setattr("warplens.cli.normalize.apply_edits", apply_while_it_grows)
    result = normalize("--in-place", trace)
    assert (result.exit_code, "is writing" in result.stderr) == (2, True)
    assert trace.read_bytes() == BEFORE + b"\r\nlate,3"


@pytest.mark.skipif(sys.platform == "win32", reason="optional: needs links")
def test_source_code_is_safe_behind_a_link(tmp_path):
    (tmp_path / "k.cu").write_text('asm("call _Z1kif;");')
    (tmp_path / "k.log").symlink_to("k.cu")
    assert "never rewritten" in normalize("--in-place", "--as", "log", tmp_path / "k.log").stderr


def test_check(trace):
    result = normalize("--check", trace)
    assert (result.exit_code, result.stdout, trace.read_bytes()) == (1, f"{trace} would change\n", BEFORE)
    trace.write_bytes(AFTER)
    result = normalize("--check", trace)
    assert (result.exit_code, result.stdout) == (0, "")


def test_patch_applies_the_diff(trace, monkeypatch):
    monkeypatch.chdir(trace.parent)
    diff = normalize("--diff", trace.name).stdout_bytes
    subprocess.run([program("patch"), "--binary", "-p0"], input=diff, check=True)
    assert trace.read_bytes() == AFTER


@given(st.lists(st.sampled_from(["a\n", "\n", "b", "X", "Y\nY", "a\n" * 7]), max_size=12).map("".join))
def test_a_diff_leads_from_the_old_text_to_the_new(text):
    edits = [Edit(at, at + 1, "x\nx") for at in range(len(text)) if text[at] == "X"]
    edits += [Edit(at, at + 3, "y") for at in range(len(text)) if text.startswith("Y\nY", at)]
    old, new, done = text.splitlines(keepends=True), [], 0
    for hunk in list(unified_diff("f", text, sorted(edits)))[1:]:
        header, *lines = hunk.splitlines(keepends=True)
        if "\\ No newline at end of file\n" in lines:
            marks = [index for index, line in enumerate(lines) if line[0] == "\\"]
            lines = [line[:-1] if index + 1 in marks else line for index, line in enumerate(lines)]
        removed, added = ([line[1:] for line in lines if line[0] in marks] for marks in (" -", " +"))
        start = int(header.split(",")[0].removeprefix("@@ -")) - 1
        new += old[done:start]
        assert header == f"@@ -{start + 1},{len(removed)} +{len(new) + 1},{len(added)} @@\n"
        assert start >= done
        done = start + len(removed)
        assert old[start:done] == removed
        new += added
    assert "".join(new + old[done:]) == apply_edits(text, sorted(edits))


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("run.log", b"in _Z1kif\n", [], "--as log"),
        ("k.cu", b'asm("call _Z1kif;");\n', ["--as", "log"], "never rewritten"),
        ("k.txt", b"// PTX\n.version 8.0\n.entry _Z1kif()\n", ["--as", "log"], "never rewritten"),
        ("t.json.gz", gzip.compress(b'["_Z1kif"]', mtime=0), ["--as", "json"], "compressed"),
        ("t.csv", "Name\n_Z1kif\n".encode("utf-16"), [], "UTF-16"),
        ("t.csv", KERNELS.encode(), ["--as", "log"], "use --as csv"),
    ],
    ids=["log", "cuda", "ptx", "gzip", "utf-16", "another kind"],
)
def test_a_refusal_names_its_cause_and_the_other_files_are_done(trace, name, content, options, cause):
    path = trace.with_name(name)
    path.write_bytes(content)
    result = normalize("--in-place", *options, path, trace)
    assert result.exit_code == 2
    assert cause in result.stderr
    assert path.read_bytes() == content
    assert b"k(int, float)" in trace.read_bytes()


def test_bad_usage_and_unreadable_files(trace):
    for arguments in (
        ["--check", "--diff", trace],
        ["-i", "-"],
        [trace.with_name("missing")],
        [trace.parent],
        [],
    ):
        result = normalize(*arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "Error" in result.stderr


def test_what_is_left_is_reported_with_its_line():
    result = normalize("--as", "log", "-", stdin="\0_Z1gv\n_ZN2ns4gemmIfL\n")
    assert (result.exit_code, result.stdout) == (0, "\0g()\n_ZN2ns4gemmIfL\n")
    assert result.stderr.startswith("-:2: warning: '_ZN2ns4gemmIfL' is cut short")


def test_opari2_output_comes_with_a_caution_and_may_be_empty():
    assert "clash when linked" in normalize(ROOT / "tests/normalize/opari2/flow.f90.opari.inc").stderr
    assert normalize("--check", "-", stdin="").exit_code == 0
