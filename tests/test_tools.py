"""The tests pass with any CUDA toolkit or none, by skipping what it cannot judge."""

import pytest

from tests import tools


@pytest.mark.parametrize(
    ("name", "release", "status", "reason"),
    [
        ("ptxas", "12.4", 0, "from CUDA 12.4"),
        ("ptxas", "13.0", 0, "from CUDA 13.0"),
        ("ptxas", "13.10", 0, "from CUDA 13.10"),
        ("nvcc", "12.9", 0, "from CUDA 12.9"),
        ("nvcc", "13.0", 1, "no host compiler"),
    ],
)
def test_an_unsuitable_tool_skips(name, release, status, reason, tmp_path, monkeypatch):
    (tmp_path / name).write_text(f"#!/bin/sh\necho 'Cuda tools, release {release}, V1'\nexit {status}\n")
    (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(tools, "CUDA_EXTRA", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(pytest.skip.Exception, match=reason):
        tools.program(name)
