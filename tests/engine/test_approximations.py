"""`.approx` instructions stay within the bounds of NVIDIA's manual, measured against NumPy's doubles."""

import numpy as np
import pytest

import ptxsim

_COUNT = 1 << 18
_KERNEL = """
.version 9.5
.target sm_90
.address_size 64
.entry apply(.param .u64 values) {{
    .reg .b32 %x, %i;
    .reg .b64 %at;
    mov.u32 %i, %ctaid.x;
    mov.u32 %x, %tid.x;
    mad.lo.u32 %i, %i, 256, %x;
    ld.param.u64 %at, [values];
    mad.wide.u32 %at, %i, 4, %at;
    ld.global.b32 %x, [%at];
    {name}.f32 %x, %x;
    st.global.b32 [%at], %x;
}}
"""


def apply(name, arguments):
    values = np.resize(np.asarray(arguments, "f4"), _COUNT)
    name = name.replace(".", ".approx.", 1) if "." in name else f"{name}.approx"
    ptxsim.loads(_KERNEL.format(name=name)).launch("apply", _COUNT // 256, 256, [values], checks=False)
    return values[: len(arguments)]


def evenly(low, high):
    return np.linspace(low, high, _COUNT, dtype="f4")


def all_sizes(low=1e-45, high=3e38):
    return np.geomspace(low, high, _COUNT).astype("f4")


@pytest.mark.parametrize(
    ("name", "reference", "arguments", "relative", "absolute"),
    [
        ("sin", np.sin, evenly(-2 * np.pi, 2 * np.pi), 0, 2**-20.5),
        ("cos", np.cos, evenly(-2 * np.pi, 2 * np.pi), 0, 2**-20.5),
        ("sin", np.sin, evenly(-100 * np.pi, 100 * np.pi), 0, 2**-14.7),
        ("cos", np.cos, evenly(-100 * np.pi, 100 * np.pi), 0, 2**-14.7),
        ("sin.2pi.ftz", lambda x: np.sin(2 * np.pi * x), evenly(-50, 50), 0, 2**-20),
        ("cos.2pi.ftz", lambda x: np.cos(2 * np.pi * x), evenly(-50, 50), 0, 2**-20),
        ("lg2", np.log2, evenly(0.5, 2), 0, 2**-22),
        ("lg2", np.log2, all_sizes(high=0.5), 2**-22, 0),
        ("lg2", np.log2, all_sizes(low=2), 2**-22, 0),
        ("sqrt", np.sqrt, all_sizes(), 2**-23, 0),
        ("rsqrt", lambda x: x**-0.5, all_sizes(), 2**-22.9, 0),
        ("tanh", np.tanh, all_sizes(), 2**-11, 0),
        ("tanh", np.tanh, evenly(-10, 10), 2**-11, 0),
    ],
)
def test_error_is_bounded(name, reference, arguments, relative, absolute):
    np.testing.assert_allclose(apply(name, arguments), reference(arguments.astype("f8")), relative, absolute)


@pytest.mark.parametrize(
    ("name", "reference", "arguments", "ulps"),
    [("ex2", np.exp2, evenly(-155, 127.99), 2), ("rcp", np.reciprocal, all_sizes(low=1e-38), 1)],
)
def test_error_is_within_ulps(name, reference, arguments, ulps):
    np.testing.assert_array_max_ulp(
        apply(name, arguments), reference(arguments.astype("f8")).astype("f4"), ulps
    )


def test_exact_cases_are_exact():
    powers = np.arange(-149, 128)
    np.testing.assert_array_equal(apply("ex2", powers), 2.0**powers)
    np.testing.assert_array_equal(apply("lg2", 2.0**powers), powers)
    assert (apply("cos", [0.0]), apply("sin", [0.0])) == (1, 0)


@pytest.mark.parametrize("name", ["sin", "cos", "tanh"])
def test_results_never_exceed_one(name):
    assert abs(apply(name, evenly(-10, 10))).max() == 1
