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


def test_a_run_that_one_process_compiled_is_taken_early_by_the_next(tmp_path):
    def runs_used(rounds):
        script = f"""
from ptxsim.engine.linking import kernel
from tests.engine.snippets import Snippet
fused, plans = kernel.fused, []
kernel.fused = lambda plan: plans.append(plan) or fused(plan)
Snippet('''mov.u32 %r4, 0; AGAIN: add.u32 %r4, %r4, 1; st.global.u32 [%rd4], %r4;
    setp.lt.u32 %p1, %r4, {rounds}; @%p1 bra AGAIN;''').launch(checks=False)
print(len(plans))"""
        environment = os.environ | {"WARPLENS_CACHE_DIR": str(tmp_path)}
        return int(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment))

    assert [runs_used(rounds) for rounds in (5000, 200_000, 5000)] == [0, 1, 1]
