"""Stored launch files keep their meaning. The expected buffers were saved by the first release, 7a98d58."""

from pathlib import Path

import numpy as np
import pytest

from tests.tools import warplens

FOLDER = Path(__file__).parent / "version1"
ADDRESSES = {"where", "rows"}  # no promise covers them; the kernel writes through each instead


@pytest.mark.parametrize("name", ["buffers", "shape", "values"])
def test_a_version_1_file_gives_the_same_buffers(tmp_path, name):
    done = warplens("run", FOLDER / f"{name}.launch.json", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    found = {file.stem: np.load(file) for file in tmp_path.iterdir() if file.stem not in ADDRESSES}
    with np.load(FOLDER / f"{name}.expected.npz") as expected:
        assert found.keys() == {*expected}
        for key, array in expected.items():
            same = found[key]
            assert (same.dtype, same.shape, same.tobytes()) == (array.dtype, array.shape, array.tobytes()), (
                key
            )
