"""Running a compiler so that an interrupt or a signal leaves neither its processes nor its files."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from traceformats.writing import cleaning_up_on_signals

PREFIX = "warplens_scratch_"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    with cleaning_up_on_signals(), tempfile.TemporaryDirectory(prefix=PREFIX, dir=parent) as folder:
        yield Path(folder)


def run_compiler(command: Sequence[str | Path], folder: Path | None) -> subprocess.CompletedProcess[bytes]:
    with (
        scratch_folder() as scratch,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch)),
            stdin=subprocess.DEVNULL,  # the adapter's own standard streams carry a protocol
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=0,
        ) as process,
    ):
        try:
            output = process.communicate()
        except BaseException:
            if sys.platform != "win32":
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.communicate()  # until its children, which share the pipes, have gone too
            raise
        return subprocess.CompletedProcess(command, process.returncode, *output)
