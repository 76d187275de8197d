import json

import pytest

from tests.checker.programs import kernel
from tests.tools import warplens

WRONG = kernel("\tadd.s32 %r2, %r1, %rd1;")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "sub dir").mkdir()
    (tmp_path / "clean.ptx").write_text(kernel(""))
    (tmp_path / "warned.ptx").write_text(kernel("add.s32 %r2, %r1, %r3;"))
    (tmp_path / "sub dir" / "wrong.PTX").write_text(kernel("mov.u32 %r8, 1;"))
    (tmp_path / "notes.txt").write_text("not PTX")
    return tmp_path


def test_text_shows_the_line_and_a_caret():
    result = warplens("check", "-", stdin=WRONG)
    assert result.stdout == (
        "-:9:20: error: `%rd1` is 64-bit, where `add.s32` needs 32 bits [operand-type]\n"
        "    9 |     add.s32 %r2, %r1, %rd1;\n"
        "      |                       ^~~~\n"
    )
    assert (result.returncode, result.stderr) == (1, "1 file checked: 1 error\n")


def test_warnings_do_not_fail_and_can_be_ignored(folder):
    warned = warplens("check", "clean.ptx", "warned.ptx", cwd=folder)
    ignored = warplens("check", "warned.ptx", "--ignore", "uninitialized-register", cwd=folder)
    assert (warned.returncode, "warned.ptx:9:19: warning:" in warned.stdout) == (0, True)
    assert (ignored.returncode, ignored.stdout) == (0, "")
    assert warplens("check", "warned.ptx", "--ignore", "no-such-code", cwd=folder).returncode == 2


def test_json_over_a_folder(folder):
    result = warplens("check", folder, "--format", "json")
    keys = ("file", "line", "column", "endLine", "endColumn", "severity", "code")
    assert [tuple(one[key] for key in keys) for one in json.loads(result.stdout)] == [
        (str(folder / "sub dir" / "wrong.PTX"), 9, 9, 9, 12, "error", "register-out-of-range"),
        (str(folder / "warned.ptx"), 9, 19, 9, 22, "warning", "uninitialized-register"),
    ]
    assert result.returncode == 1


def test_sarif(folder):
    log = json.loads(warplens("check", "sub dir", "--format", "sarif", cwd=folder).stdout)
    (run,) = log["runs"]
    (result,) = run["results"]
    assert (log["version"], result["level"]) == ("2.1.0", "error")
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "sub%20dir/wrong.PTX"},
        "region": {"startLine": 9, "startColumn": 9, "endLine": 9, "endColumn": 12},
    }
    assert result["fixes"][0]["artifactChanges"][0]["replacements"][0]["insertedContent"] == {"text": "9"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "No such file"), (WRONG.encode("utf-16"), "UTF-16"), (b"\x7fELF\2\1\1\0\0\0\2", "binary")],
)
def test_a_file_that_cannot_be_read_is_named_and_the_others_are_checked(folder, content, cause):
    if content:
        (folder / "odd.ptx").write_bytes(content)
    result = warplens("check", "odd.ptx", "warned.ptx", cwd=folder)
    assert result.returncode == 2
    assert "odd.ptx" in result.stderr and cause in result.stderr and "warned.ptx" in result.stdout


def test_a_folder_without_ptx_is_refused(tmp_path):
    result = warplens("check", tmp_path)
    assert result.returncode == 2 and "no .ptx file" in result.stderr


def test_a_mark_a_stray_byte_and_an_escape_are_shown_as_text(tmp_path):
    (tmp_path / "k.ptx").write_bytes(b"\xef\xbb\xbf" + kernel("// caf\xe9 \x1b[2J").encode("latin-1"))
    output = warplens("check", "k.ptx", cwd=tmp_path).stdout
    assert "k.ptx:1:1: error" in output and "byte-order mark" in output
    assert "k.ptx:9:7: error" in output and "not UTF-8" in output and "\x1b" not in output
