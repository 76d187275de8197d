"""What a kernel's instructions show of its parameters and variables."""

import pytest

from ptxsim.program.callgraph import called_from
from ptxsim.program.inference import InferredTypes
from ptxsim.program.pointers import UNKNOWN, possible_origins
from ptxsim.program.resolve import resolve

MODULE = """
.version 8.0
.target sm_90
.address_size 64
.func twice(.param .b64 at) {{
    .reg .b64 %a; .reg .b32 %x, %y;
    ld.param.b64 %a, [at]; ld.b32 %x, [%a]; add.f32 %y, %x, %x; st.b32 [%a], %y;
}}
.entry k(.param .u64 p, .param .u64 q) {{
    .reg .b64 %p, %q, %d, %e; .reg .b32 %a, %b, %c; .reg .b16 %h, %i;
    .shared .align 8 .b8 tile[64];
    ld.param.u64 %p, [p]; ld.param.u64 %q, [q];
    {}
}}
"""


def kernel(body):
    return resolve(MODULE.format(body)).functions["k"]


def register(function, name):
    return next(one for one in function.body.registers if one.name == name)


@pytest.mark.parametrize(
    ("body", "types"),
    [
        ("ld.global.f32 %a, [%p];", "f32"),
        ("add.s64 %d, %p, 8; ld.global.b32 %a, [%d]; mul.f32 %b, %a, %a;", "f32"),
        ("mul.f64 %d, %e, %e; st.global.b64 [%p], %d;", "f64"),
        ("ld.global.b32 %a, [%p]; add.f16x2 %b, %a, %a;", "f16"),
        ("ld.global.u32 %a, [%p]; add.s32 %b, %a, 1;", "s32"),
        ("red.global.add.u32 [%p], 1;", "u32"),
        ("ld.global.f32 %a, [%p]; ld.global.f64 %d, [%p];", "f32 f64"),
        ("{ .param .b64 x; st.param.b64 [x], %p; call twice, (x); }", "f32"),
        # These show nothing for certain.
        ("ld.global.u32 %a, [%p]; st.global.u32 [%q], %a;", "b32"),
        ("ld.global.v2.f32 {%a, %b}, [%p]; st.global.v2.f32 [%q], {%a, %b};", "b32"),
        ("ld.global.u32 %a, [%p]; shr.u32 %b, %a, 16; cvt.u16.u32 %h, %a;", "b32"),
        ("ld.global.b32 %a, [%p]; st.global.b32 [%q], %a; add.f32 %a, %b, %b; add.f32 %c, %a, %a;", "b32"),
        ("cp.async.ca.shared.global [tile], [%p], 4;", "b8"),
        # Nor is an index a pointer.
        ("shl.b64 %d, %p, 2; add.s64 %e, %q, %d; ld.global.f32 %a, [%e];", ""),
        ("cvt.u32.u64 %a, %p; mov.u32 %b, tile; add.u32 %c, %b, %a; ld.shared.u8 %h, [%c];", ""),
    ],
)
def test_what_accesses_show_of_a_pointer(body, types):
    function = kernel(body)
    (field,) = InferredTypes(called_from(function)).fields(function.body.parameters[0])
    assert field.accessed_as == set(types.split())


def test_an_array_of_bytes_has_the_type_that_it_is_used_as():
    function = kernel(
        "mov.u32 %a, tile; add.u32 %b, %a, 8; ld.shared.b64 %d, [%b]; add.f64 %e, %d, %d;"
        "mov.u32 %c, %a; mov.u32 %c, 1;"
    )
    types, (tile,) = InferredTypes(called_from(function)), function.body.variables
    assert types.element_type(tile) == "f64"
    assert [types.pointee(register(function, name)) for name in ("%b", "%c")] == [tile, None]


def test_possible_origins_follow_masks_and_own_up_to_loaded_pointers():
    function = kernel("and.b64 %d, %p, -16; ld.global.u64 %e, [%q];")
    origins = possible_origins(function)
    assert origins[register(function, "%d")] == {function.body.parameters[0]}
    assert origins[register(function, "%e")] == {UNKNOWN}
