"""Addresses that are not what they seem at first."""

import pytest

import ptxsim
from ptxsim.engine.running.machine import Machine
from tests.engine.snippets import Snippet


@pytest.mark.parametrize("marks", [(0, 0), (2, 2)], ids=["handlers", "fused"])
@pytest.mark.parametrize("access", ["ld.global.u32 %r6, [%rd6]", "st.global.u32 [%rd6], %r0"])
@pytest.mark.parametrize(("type", "end"), [("s32", 1 << 31), ("u32", 1 << 32)])
def test_an_index_that_overflows_within_a_warp_is_out_of_bounds(type, end, access, marks, monkeypatch):
    """`x` stands for the tail of an array that the index cannot span. Each block starts one further on."""
    monkeypatch.setattr(Machine, "heat_marks", marks)
    snippet = Snippet(f"""sub.u64 %rd5, %rd1, {4 * (end - 40)};
        add.u32 %r4, %r0, %r1; add.u32 %r4, %r4, {end - 40};
        mul.wide.{type} %rd6, %r4, 4; add.u64 %rd6, %rd5, %rd6; {access};""")
    with pytest.raises(ptxsim.Fault) as caught:
        snippet.launch(grid=10, block=32, checks=False)
    fault = caught.value
    assert (fault.kind, fault.block, fault.thread) == ("out-of-bounds", (9, 0, 0), (31, 0, 0))


@pytest.mark.parametrize("marks", [(0, 0), (2, 2)], ids=["handlers", "fused"])
def test_a_falling_index_with_a_negative_scale_is_consecutive(marks, monkeypatch):
    monkeypatch.setattr(Machine, "heat_marks", marks)
    snippet = Snippet("""neg.s32 %r4, %r3; mul.wide.s32 %rd5, %r4, -4; add.u64 %rd5, %rd1, %rd5;
        ld.global.u32 %r5, [%rd5]; st.global.u32 [%rd4], %r5;""")
    snippet.launch(grid=8, block=32)
    assert snippet.y.tolist() == snippet.x.tolist()


def test_a_global_load_reaches_a_kernel_parameter_and_a_global_store_does_not():
    body = """cvta.param.u64 %rd5, x; ld.global.nc.u64 %rd6, [%rd5];
        ld.global.u32 %r5, [%rd6+8]; st.global.u32 [%rd4], %r5;"""
    snippet = Snippet(body)
    assert not snippet.launch(block=32).findings
    assert snippet.y[:32].tolist() == [snippet.x[2]] * 32
    with pytest.raises(ptxsim.Fault, match="read-only"):
        Snippet(f"{body} st.global.u32 [%rd5], 0;").launch()


@pytest.mark.parametrize("space", ["shared", "local"])
def test_a_generic_address_in_the_place_of_a_near_one_is_named(space):
    snippet = Snippet(f""".{space} .u32 own[4];
        cvta.{space}.u64 %rd5, own; add.u64 %rd5, %rd5, %rd1; sub.u64 %rd5, %rd5, %rd1;
        st.{space}.u32 [%rd5+4], 1;""")
    with pytest.raises(ptxsim.Fault, match=rf"generic address of own\[1\].*`cvta.to.{space}`"):
        snippet.launch()
