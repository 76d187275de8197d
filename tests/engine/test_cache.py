"""Whatever state the cache is in, a launch gives its result."""

import os
import platform
import random
import subprocess
import sys

import pytest

from tests.tools import ROOT

LAUNCH = """
from tests.engine.snippets import Snippet
snippet = Snippet("ld.global.u32 %r4, [%rd3]; mul.lo.u32 %r4, %r4, 3; st.global.u32 [%rd4], %r4;")
snippet.launch(grid=4, checks=False)
assert (snippet.y == 3 * snippet.x).all()
"""


def start(cache, **variables):
    environment = os.environ | {"WARPLENS_CACHE_DIR": str(cache), **variables}
    return subprocess.Popen([sys.executable, "-c", LAUNCH], cwd=ROOT, env=environment)


def entries(cache):
    return {path: path.read_bytes() for path in sorted(cache.rglob("ptx_*"))}


def test_processes_fill_it_together_and_damage_is_repaired(tmp_path):
    assert [process.wait() for process in [start(tmp_path) for _ in range(3)]] == [0, 0, 0]
    sound, chance = entries(tmp_path), random.Random(0)
    assert len(sound) > 8
    for path, content in sound.items():
        cut = chance.randrange(len(content))
        flipped = content[:cut] + bytes([content[cut] ^ 0x55]) + content[cut + 1 :]
        path.write_bytes(chance.choice([b"", content[:cut], flipped, next(iter(sound.values())) + b"x"]))
    assert start(tmp_path).wait() == 0
    assert entries(tmp_path) == sound


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("in the way")
    assert start(tmp_path / "file" / "cache").wait() == 0


@pytest.mark.parametrize("cpu", ["haswell", "x86-64"])
def test_code_for_a_lesser_cpu_is_kept_apart(cpu, tmp_path):
    if platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("optional: this is no x86-64 processor")
    assert start(tmp_path, WARPLENS_CPU="").wait() == start(tmp_path, WARPLENS_CPU=cpu).wait() == 0
    assert len({path.parent for path in entries(tmp_path)}) == 2
