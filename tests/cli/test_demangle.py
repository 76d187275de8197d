import subprocess

from tests.symbols.names import BOMB
from tests.tools import WARPLENS, warplens


def test_one_line_for_each_name():
    result = warplens("demangle", "_Z1kIfEvT_i.kd", "plain", "i", BOMB, "Z5scalePfi")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "void k<float>(float, int)",
        "plain",
        "i",
        "f…",
        "scale(float*, int)",
    ]


def test_short_names():
    assert warplens("demangle", "--short", "_Z1kIfEvT_i").stdout == "k<float>\n"
    assert warplens("demangle", "--short", stdin="in _Z1kIfEvT_i\n").stdout == "in k<float>\n"


def test_the_filter_keeps_every_other_byte_across_reads():
    line = b"\xff \xc3\xa9 %b: i f\r\n"
    result = subprocess.run(
        [*WARPLENS, "demangle"], input=line % b"_Z1ki" * 20_000 + b"_Z1gv", capture_output=True
    )
    assert result.stdout == line % b"k(int)" * 20_000 + b"g()"


def test_the_filter_answers_a_line_before_its_input_ends():
    with subprocess.Popen([*WARPLENS, "demangle"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"_Z1ki\n")
        process.stdin.flush()
        assert process.stdout.readline() == b"k(int)\n"
