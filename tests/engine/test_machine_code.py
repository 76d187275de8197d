"""Where the manual is silent or wrong. Results are worked out from the code of ptxas 13.5 for sm_90."""

import pytest

from tests.engine.snippets import Snippet

CASES = [  # instruction, a, b, c, d
    ("vadd.u32.u32.u32.sat d, a, b", 0xFFFFFF80, 0x100, 0, 0x80),
    ("vadd.s32.s32.s32.sat d, a, b", 0x7FFFFF80, 0x100, 0, 0x7FFFFFFF),
    ("vsub.u32.u32.u32.sat d, a, b", 1, 2, 0, 0),
    ("vadd.s32.s32.s32.sat d.b1, a, b, c", 0xFFFFFFFD, 1, 0x11111111, 0x11117F11),
    ("vadd.u32.u32.u32.sat d.h1, a, b, c", 0xFFFF, 1, 0x1111, 0xFFFF1111),
    ("vsub.u32.u32.u32.max d, a, b, c", 1, 2, 5, 0xFFFFFFFF),
    ("vadd.s32.s32.s32.min d, a, b, c", 0x7FFFFFFF, 1, 5, 0x80000000),
    ("vset.s32.s32.lt.max d, a, b, c", 1, 2, 0x80000000, 1),
    ("vshl.s32.s32.u32.sat.wrap d, a, b", 0x18, 0x1F, 0, 0),
    ("vshl.u32.u32.u32.sat.wrap d, a, b", 3, 0x1F, 0, 0xFFFFFFFF),
    ("vshr.s32.u32.u32.sat.clamp d.b0, a, b, c", 0x1FF, 0, 0, 0xFF),
    ("vmad.u32.u32.u32.shr7 d, a, b, c", 0x80000000, 1, 0, 0xFF000000),
    ("vmad.u32.u32.u32.sat d, a, b, c", 1, 1, 0x80000000, 0),
    ("vmad.s32.s32.s32.sat d, a, b, -c", 0x7FFFFFFF, 2, 1, 0x7FFFFFFF),
    ("div.s32 d, a, b", 0x80000000, 0, 0, 0xFFFFFFFF),
    ("rem.u32 d, a, b", 7, 0, 0, 0xFFFFFFFF),
    ("div.rn.ftz.f32 d, a, b", 0x00FFFFFF, 0x40000000, 0, 0),
    ("cvt.rp.ftz.f16.f32 d, a", 1, 0, 0, 1),
    ("mov.b64 %rd5, {a, b}; cvt.rp.ftz.f32.f64 d, %rd5", 0xE0000000, 0x380FFFFF, 0, 0),
    ("mov.b64 %rd5, {a, b}; cvt.rp.ftz.f32.f64 d, %rd5", 0xE0000001, 0x380FFFFF, 0, 0x00800000),
]


@pytest.mark.parametrize(("instruction", "a", "b", "c", "d"), CASES)
def test_result(instruction, a, b, c, d):
    snippet = Snippet(
        f".reg .b32 a, b, c, d; ld.v4.b32 {{a, b, c, d}}, [%rd1]; {instruction}; st.b32 [%rd2], d;"
    )
    snippet.x[:3] = a, b, c
    snippet.launch(block=1, checks=False)
    assert snippet.y[0] == d
