"""CUDA's math library stays within the error that NVIDIA's programming guide gives for each function."""

import math

import numpy as np
import pytest

from tests.engine import cuda

CASES = 4096


def _each(function):
    return np.vectorize(lambda x: function(float(x)), otypes="d")


# name: (reference, range of magnitudes, takes negative arguments, ulps in f32, ulps in f64)
UNARY = {
    "sqrt": (np.sqrt, (1e-37, 1e37), False, 0, 0),
    "rsqrt": (lambda x: 1 / np.sqrt(x), (1e-37, 1e37), False, 2, 1),
    "cbrt": (np.cbrt, (1e-37, 1e37), True, 1, 1),
    "exp": (np.exp, (1e-3, 100), True, 2, 1),
    "exp2": (np.exp2, (1e-3, 140), True, 2, 1),
    "exp10": (lambda x: 10**x, (1e-3, 38), True, 2, 1),
    "expm1": (np.expm1, (1e-9, 80), True, 1, 1),
    "log": (np.log, (1e-42, 1e37), False, 1, 1),
    "log2": (np.log2, (1e-42, 1e37), False, 1, 1),
    "log10": (np.log10, (1e-42, 1e37), False, 2, 1),
    "log1p": (np.log1p, (1e-9, 1e9), False, 1, 1),
    "sin": (np.sin, (1e-3, 1e20), True, 2, 2),
    "cos": (np.cos, (1e-3, 1e20), True, 2, 2),
    "tan": (np.tan, (1e-3, 1e20), True, 4, 2),
    "asin": (np.arcsin, (1e-3, 1), True, 2, 2),
    "acos": (np.arccos, (1e-3, 1), True, 2, 2),
    "atan": (np.arctan, (1e-3, 1e5), True, 2, 2),
    "sinh": (np.sinh, (1e-3, 80), True, 3, 2),
    "cosh": (np.cosh, (1e-3, 80), True, 2, 1),
    "tanh": (np.tanh, (1e-3, 20), True, 2, 1),
    "asinh": (np.arcsinh, (1e-3, 1e30), True, 3, 3),
    "acosh": (np.arccosh, (1, 1e30), False, 4, 3),
    "atanh": (np.arctanh, (1e-3, 0.999), True, 3, 2),
    "erf": (_each(math.erf), (1e-3, 6), True, 2, 2),
    "erfc": (_each(math.erfc), (1e-3, 9), True, 4, 5),
    "tgamma": (_each(math.gamma), (1e-3, 30), False, 5, 10),
    "lgamma": (_each(math.lgamma), (4, 1e9), False, 6, 4),
    "rint": (np.rint, (0.1, 1e9), True, 0, 0),
    "floor": (np.floor, (0.1, 1e9), True, 0, 0),
}
BINARY = {
    "pow": (np.power, (1e-2, 15), False, 4, 2),
    "atan2": (np.arctan2, (1e-5, 1e5), True, 3, 2),
    "hypot": (np.hypot, (1e-30, 1e30), True, 3, 2),
    "fmod": (np.fmod, (1e-9, 1e9), True, 0, 0),
}
_C_TYPES = {"f4": ("float", "f"), "f8": ("double", "")}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    kernels = (
        f'extern "C" __global__ void {name}_{dtype}({type}* x, {type}* y, {type}* out) {{'
        f"int i = blockIdx.x * blockDim.x + threadIdx.x;"
        f"out[i] = {name}{suffix}(x[i]{', y[i]' * (name in BINARY)}); }}"
        for name in UNARY | BINARY
        for dtype, (type, suffix) in _C_TYPES.items()
    )
    return cuda.for_device("\n".join(kernels), tmp_path_factory.mktemp("math"))


@pytest.mark.parametrize("dtype", _C_TYPES)
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_function_is_within_its_documented_error(library, name, dtype):
    reference, (low, high), is_signed, single_ulps, double_ulps = (UNARY | BINARY)[name]
    generator = np.random.default_rng(0)
    magnitudes = np.exp(generator.uniform(np.log(low), np.log(high), (2, CASES)))
    x, y = (magnitudes * generator.choice([1, -1 if is_signed else 1], (2, CASES))).astype(dtype)
    results = np.zeros_like(x)
    library.launch(f"{name}_{dtype}", grid=CASES // 128, block=128, args=[x, y, results], checks=False)

    ulps = single_ulps if dtype == "f4" else double_ulps
    arguments = np.array([x, y][: 1 + (name in BINARY)], np.longdouble if ulps else dtype)
    with np.errstate(over="ignore"):
        expected = reference(*arguments).astype(dtype)
    if ulps and dtype == "f8" and (isinstance(reference, np.vectorize) or np.finfo(np.longdouble).bits == 64):
        ulps += 2  # the reference is itself only a double
    np.testing.assert_array_max_ulp(results, expected, ulps)


@pytest.mark.parametrize("dtype", _C_TYPES)
def test_nans_of_either_sign_give_nans(library, dtype):
    x = np.copysign(np.nan, [1, -1]).astype(dtype)
    for name in UNARY | BINARY:
        results = np.zeros_like(x)
        library.launch(f"{name}_{dtype}", grid=1, block=2, args=[x, x, results], checks=False)
        assert np.isnan(results).all(), name
