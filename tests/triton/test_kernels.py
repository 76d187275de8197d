"""Triton's output runs unmodified, with no finding, and gives NumPy's answer."""

import ml_dtypes
import pytest

import ptxsim
from ptxsim.engine.running.machine import Machine

pytest.importorskip("triton")
from tests.triton import workloads

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")
both_architectures = pytest.mark.parametrize("arch", [80, 90])


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_HOME", str(tmp_path))


def run(workload, *instructions):
    for instruction in instructions:
        assert instruction in workload.text
    assert ptxsim.loads(workload.text).launch(**workload.options).findings == []
    workload.check()


def product_of(arch):
    return ["wgmma.mma_async"] if arch == 90 else ["mma.sync", "ldmatrix"]


@both_architectures
def test_softmax(arch):
    run(workloads.softmax(arch))


@both_architectures
def test_layer_norm(arch):
    run(workloads.layer_norm(arch))


@both_architectures
def test_matrix_product(arch):
    run(workloads.matmul(arch), "cp.async", *product_of(arch))


@pytest.mark.parametrize(
    ("arch", "dtype", "tolerance"),
    [
        (80, "f4", 0.1),
        (80, "f8", 1e-12),
        (80, "i1", 0),
        (90, ml_dtypes.bfloat16, 1e-4),
        (90, ml_dtypes.float8_e4m3fn, 0.1),
    ],
)
def test_matrix_product_of_other_types(arch, dtype, tolerance):
    run(workloads.matmul(arch, dtype=dtype, tile=64, tolerance=tolerance), product_of(arch)[0])


@both_architectures
def test_attention(arch):
    run(workloads.attention(arch), *product_of(arch))


def test_product_with_tensor_maps_from_the_host():
    run(workloads.tma_matmul(on_device=False), "cp.async.bulk.tensor", "mbarrier.try_wait")


@pytest.mark.parametrize("specialized", [False, True])
def test_product_with_tensor_maps_from_the_device(specialized):
    workload = workloads.tma_matmul(on_device=True, specialized=specialized)
    run(workload, "tensormap.replace", *["setmaxnreg"] * specialized)


@both_architectures
def test_fused_runs_give_the_same_bits(arch, monkeypatch):
    workload = workloads.matmul(arch, m=64, n=32, tile=64)
    ptxsim.loads(workload.text).launch(**workload.options, checks=False)
    unfused = workload.result.copy()
    workload.result[:] = 0
    monkeypatch.setattr(Machine, "heat_marks", (8, 8))
    ptxsim.loads(workload.text).launch(**workload.options, checks=False)
    workload.check()
    assert (workload.result == unfused).all()
