"""A .cu program is compiled again exactly when something that it depends on has changed."""

import numpy as np
import pytest

import ptxsim
from ptxsim.sources import nvcc
from tests.tools import program


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Gives the value that the kernel stores, and whether it was compiled."""
    compiler, real, compiled = program("nvcc"), nvcc._Build.compile, []
    monkeypatch.setattr(nvcc, "find_nvcc", lambda: compiler)
    monkeypatch.setattr(nvcc._Build, "compile", lambda self: compiled.append(self) or real(self))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "include").mkdir()
    (tmp_path / "include/value.h").write_text("#define VALUE 1")
    (tmp_path / "k.cu").write_text('#include "value.h"\n__global__ void k(int *out) { *out = VALUE; }')

    def build(*flags):
        compiled.clear()
        out = np.zeros(1, "i4")
        ptxsim.load("k.cu", ["-Iinclude", *flags]).launch(args=[out])
        return out[0], bool(compiled)

    return build


def test_a_header_that_changes_goes_or_is_hidden(build, tmp_path):
    assert [build(), build()] == [(1, True), (1, False)]
    (tmp_path / "include/value.h").write_text("#define VALUE 2")
    assert build() == (2, True)
    (tmp_path / "include/value.h").write_text("#define VALUE 2\n#error unfinished")
    with pytest.raises(ptxsim.LaunchError, match="unfinished"):
        build()
    (tmp_path / "include/value.h").unlink()
    with pytest.raises(ptxsim.LaunchError, match=r"value\.h"):
        build()
    (tmp_path / "include/value.h").write_text("#define VALUE 2")
    assert build() == (2, False)
    (tmp_path / "value.h").write_text("#define VALUE 3")
    assert build() == (3, True)


def test_options_that_the_preprocessor_does_not_see(build, tmp_path, monkeypatch):
    (tmp_path / "options").write_text("--ftz=false")
    assert [build("-optf", "options"), build("-optf", "options")] == [(1, True), (1, False)]
    (tmp_path / "options").write_text("--ftz=true")
    assert build("-optf", "options") == (1, True)
    monkeypatch.setenv("NVCC_APPEND_FLAGS", "--fmad=false")
    assert build("-optf", "options") == (1, True)
