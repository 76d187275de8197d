import json

import jsonschema
import numpy as np
import pytest

from ptxsim.checker.document import Document
from ptxsim.launch.files.reading import parse_json
from ptxsim.program.resolve import resolve
from tests.launch.json_schema import launch_schema
from tests.launch.kernels import run_file
from tests.tools import EXAMPLES, program


def check_saxpy(x, y):
    assert y.tolist() == (2.5 * np.arange(1000) + 1).tolist()


def check_matmul(A, B, C):
    np.testing.assert_allclose(C, A.astype(float) @ B, rtol=1e-6)


def check_reduce(values, partial, total):
    np.testing.assert_allclose(total, values.sum(dtype=float), rtol=1e-6)


def check_histogram(data, bins):
    assert bins.tolist() == np.bincount(data, minlength=256).tolist()


def check_mandelbrot(steps):
    rows, columns = np.indices(steps.shape)
    c = 3 * columns / 128 - 2 + 1j * (3 * rows / 96 - 1.5)
    z, expected = np.zeros_like(c), np.zeros_like(steps)
    for _ in range(100):
        inside = abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        expected += inside
    # At the set's edge, the count depends on rounding.
    assert (steps != expected).mean() < 0.001


def check_overwrite(x, y):
    squares = x.reshape(8, 4) ** 2
    assert y[5:41:5].tolist() == squares.sum(1).tolist()
    assert y[:40].reshape(8, 5)[:, 1:4].tolist() == squares[:, 1:].tolist()


CHECKS = [check_saxpy, check_matmul, check_reduce, check_histogram, check_mandelbrot, check_overwrite]


@pytest.fixture(params=CHECKS, ids=lambda check: check.__name__.removeprefix("check_"))
def check(request):
    return request.param


@pytest.fixture
def path(check):
    name = check.__name__.removeprefix("check_")
    return EXAMPLES / name / f"{name}.ptx"


def test_checks_clean_and_gives_numpys_result(check, path):
    assert Document(path.read_text()).diagnostics() == []
    jsonschema.validate(parse_json(path.with_suffix(".launch.json").read_text()), launch_schema())
    report, buffers = run_file(path.with_suffix(".launch.json"))
    assert report.findings == []
    check(**buffers)


def test_names_its_source_by_a_relative_path(path):
    source, *headers = resolve(path.read_text()).files.values()
    assert source == path.with_suffix(".cu").name
    assert all(header.startswith("include/") for header in headers)


def test_the_cuda_source_gives_the_same(check, path, tmp_path, monkeypatch):
    program("nvcc")
    monkeypatch.setattr("ptxsim.sources.nvcc.find_nvcc", lambda: program("nvcc"))
    content = parse_json(path.with_suffix(".launch.json").read_text())
    (tmp_path / "k.json").write_text(json.dumps(content | {"program": str(path.with_suffix(".cu"))}))
    check(**run_file(tmp_path / "k.json")[1])
