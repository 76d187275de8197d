"""Where lanes that have gone different ways meet again, and that they let others have a turn."""

import numpy as np
import pytest

import ptxsim
from tests.debug.launches import Debugger, buffer
from tests.engine.cuda import for_device
from tests.engine.snippets import Snippet

FULL = 0xFFFFFFFF
JOINS = {
    "cold": "if (__builtin_expect(v % 5 == 0, 0)) x[t + 32] = twice(v); seen = __activemask();",
    "search": """for (int i = 0; i < x[40]; i++) { if (x[i] == v) { x[t + 64] = i; break; } x[t + 96] += i; }
        seen = __activemask();""",
    "skip": """for (int i = 0; i < x[5]; i++) {
        seen &= __activemask(); if (__builtin_expect(x[i] & v, 1)) continue; x[t + 96] += twice(i); }""",
    "choose": """switch (v % 6) { case 0: x[t + 32] = 1; break; case 1: x[t + 64] = twice(v); break;
        case 2: x[t + 96] = 9 / v; case 4: x[t + 128]++; } seen = __activemask();""",
}


@pytest.mark.parametrize("flag", ["-O3", "-G"])
def test_the_whole_warp_is_active_after_a_compiled_join(flag, tmp_path):
    source = "__device__ __noinline__ int twice(int v) { return v & 4 ? v * 2 : v / 3; }"
    for name, body in JOINS.items():
        source += f"""extern "C" __global__ void {name}(int *x, unsigned *y) {{
            int t = threadIdx.x, v = x[t]; unsigned seen = ~0u; {body} y[t] = seen; }}"""
    module = for_device(source, tmp_path, flag)
    for name in JOINS:
        masks = np.zeros(32, np.uint32)
        module.launch(name, grid=1, block=32, args=[np.arange(1, 257, dtype=np.int32), masks], checks=False)
        assert masks.tolist() == [FULL] * 32, name


def test_the_debugger_follows_blocks_that_have_moved(tmp_path):
    snippet = Snippet(
        """setp.eq.u32 %p1, %r0, 1;
        @%p1 bra COLD; // branch
        JOIN: activemask.b32 %r4; // join
        st.global.u32 [%rd4], %r4; // store
        ret;
        COLD: call nothing; // call
        bra JOIN; // back""",
        ".func nothing { ret; } // inside",
    )
    (tmp_path / "cold.ptx").write_text(snippet.text)
    arguments = [buffer(name, "u32", 32) for name in "xy"]
    debugger = Debugger({"program": str(tmp_path / "cold.ptx"), "grid": 1, "block": 32, "args": arguments})

    debugger(f"break {snippet.line('// branch')} if %tid.x == 1", "continue", "step", "step")
    assert [line for _, line in debugger.frames] == [snippet.line("// inside"), snippet.line("// call")]
    debugger("focus lane 0")
    assert debugger.line == snippet.line("// join")
    debugger("focus lane 1")
    for mark in ("back", "join", "store"):
        debugger("next")
        assert debugger.line == snippet.line(f"// {mark}")


def test_lanes_do_not_meet_others_that_have_another_mask():
    # The low half waits for the whole warp, while the high half comes to a shuffle of its own in two parts.
    snippet = Snippet("""setp.lt.u32 %p1, %r0, 16; setp.lt.u32 %p2, %r0, 24; @!%p1 bra HIGH;
        shfl.sync.idx.b32 %r4, %r0, 31, 31, -1; bra END;
        HIGH: @%p2 shfl.sync.idx.b32 %r5, %r0, 16, 31, 0xffff0000;
        @!%p2 shfl.sync.idx.b32 %r5, %r0, 16, 31, 0xffff0000;
        add.u32 %r5, %r5, 100; shfl.sync.idx.b32 %r4, %r5, 31, 31, -1;
        END: st.global.u32 [%rd4], %r4;""")
    assert snippet.launch(block=32).findings == []
    assert snippet.y[:32].tolist() == [116] * 32


def test_a_cluster_waits_though_a_warp_arrives_in_parts():
    # The odd lanes sleep, so the even ones have arrived at their later line by the time that they do.
    snippet = Snippet("""and.b32 %r4, %r0, 1; setp.eq.u32 %p1, %r4, 0; st.global.u32 [%rd3], 7; @%p1 bra EVEN;
        mov.u32 %r6, 0; NAP: nanosleep.u32 1; add.u32 %r6, %r6, 1; setp.lt.u32 %p2, %r6, 2; @%p2 bra NAP;
        setp.eq.u32 %p3, %r1, 1; @%p3 st.global.u32 [%rd3], 9;
        barrier.cluster.arrive; barrier.cluster.wait;
        ld.global.u32 %r5, [%rd1+132]; st.global.u32 [%rd4], %r5; ret;
        EVEN: barrier.cluster.arrive; barrier.cluster.wait;""")
    snippet.launch(grid=2, block=32, cluster=2, checks=False)
    assert snippet.y[1:64:2].tolist() == [9] * 32


# Each loops until the flag is set.
SPINS = {
    "a table of branches that parts the lanes each time": """and.b32 %r4, %r0, 1; bra TEST;
        ONE: add.u32 %r6, %r6, 1; TWO: TEST: ld.shared.u32 %r5, [flag]; setp.ne.u32 %p2, %r5, 0; @%p2 ret;
        ways: .branchtargets ONE, TWO; brx.idx %r4, ways;""",
    "beside lanes that keep meeting from two lines": """and.b32 %r4, %r0, 1; setp.eq.u32 %p3, %r4, 0;
        setp.lt.u32 %p4, %r0, 16; @%p4 bra LOW;
        HIGH: ld.shared.u32 %r5, [flag]; setp.eq.u32 %p2, %r5, 0; @%p2 bra HIGH; ret;
        LOW: @%p3 bar.warp.sync 0xffff; @!%p3 bar.warp.sync 0xffff;
        ld.shared.u32 %r5, [flag]; setp.eq.u32 %p2, %r5, 0; @%p2 bra LOW;""",
}


@pytest.mark.parametrize("name", SPINS)
def test_an_endless_loop_ends_its_turn(name):
    snippet = Snippet(f"st.shared.u32 [flag], 0; {SPINS[name]}")
    with pytest.raises(ptxsim.Fault) as caught:
        snippet.launch(block=32, checks=False, max_instructions=100_000)
    assert caught.value.kind == "limit"
