import json
import os
import signal
import subprocess
import sys

import pytest

from tests.tools import WARPLENS, program

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe and signals")


def interrupt_nvcc(folder, arguments, number):
    """The compiler is held up by a header that is a pipe. Gives the exit status."""
    program("nvcc")
    os.mkfifo(folder / "slow.h")
    (folder / "k.cu").write_text('#include "slow.h"\n__global__ void k() {}\nint main() {}\n')
    (temporary := folder / "temporary").mkdir()
    environment = os.environ | {"TMPDIR": str(temporary), "WARPLENS_CACHE_DIR": str(folder / "cache")}
    with (
        subprocess.Popen([*WARPLENS, *arguments], cwd=folder, env=environment) as process,
        (folder / "slow.h").open("wb", buffering=0) as header,
    ):
        assert [*temporary.rglob("tmpxft_*")]
        process.send_signal(signal.Signals[number])
        process.wait()
        with pytest.raises(BrokenPipeError):
            header.write(b"\n")
    assert [*temporary.iterdir()] == []
    return process.returncode


@pytest.mark.parametrize("number", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_no_file_or_process_of_nvcc(tmp_path, number):
    (tmp_path / "k.launch.json").write_text(json.dumps({"program": "k.cu", "grid": [1], "block": [1]}))
    assert interrupt_nvcc(tmp_path, ["run", "k.launch.json"], number) != 0
