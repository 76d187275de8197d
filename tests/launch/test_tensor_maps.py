import numpy as np
import pytest

import ptxsim
from tests.launch.kernels import HEADER, kernel, run_file, write

# Copies the 2 x 4 box at row 1, column 4 to shared memory, and from there to `out`.
BODY = """.shared .align 128 .b8 tile[32]; .shared .align 8 .b64 landed;
mbarrier.init.shared.b64 [landed], 1; fence.proxy.async;
mbarrier.arrive.expect_tx.shared.b64 %rd2, [landed], 32;
mov.u32 %r1, 4; mov.u32 %r2, 1;
cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
    [tile], [%rd1, {%r1, %r2}], [landed];
WAIT: mbarrier.try_wait.parity.shared.b64 %p1, [landed], 0; @!%p1 bra WAIT;
ld.param.u64 %rd3, [out];
ld.shared.v2.b64 {%rd4, %rd5}, [tile]; st.global.v2.b64 [%rd3], {%rd4, %rd5};
ld.shared.v2.b64 {%rd4, %rd5}, [tile+16]; st.global.v2.b64 [%rd3+16], {%rd4, %rd5};"""
BY_VALUE = HEADER + kernel(
    ".param .align 64 .b8 map[128], .param .u64 out", f"mov.u64 %rd1, map; cvta.param.u64 %rd1, %rd1;\n{BODY}"
)
BY_POINTER = HEADER + kernel(".param .u64 map, .param .u64 out", f"ld.param.u64 %rd1, [map];\n{BODY}")
MATRIX = np.arange(48, dtype=np.float32).reshape(4, 12)


@pytest.mark.parametrize("program", [BY_VALUE, BY_POINTER], ids=["by value", "by pointer"])
def test_from_python_and_saved(tmp_path, program):
    module, out = ptxsim.loads(program), np.zeros((2, 4), np.float32)
    arguments = [ptxsim.TensorMap(MATRIX, box=(2, 4)), out]
    saved = module.save_launch(tmp_path / "case.json", args=arguments)
    assert module.launch(args=arguments).findings == []
    assert out.tolist() == run_file(saved)[1]["arg1"].tolist() == MATRIX[1:3, 4:8].tolist()


def test_a_launch_file_describes_part_of_a_buffer(tmp_path):
    matrix = {"name": "a", "type": "f32", "count": 48, "init": "iota"}
    tensor = {"tensorMap": matrix, "shape": [4, 6], "strides": [12, 1], "box": [2, 4]}
    _, buffers = run_file(
        write(tmp_path, BY_VALUE, args=[tensor, {"name": "out", "type": "f32", "count": 8}])
    )
    assert buffers["out"].tolist() == [16, 17, 0, 0, 28, 29, 0, 0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"box": (2, 3)}, "multiple of 16 bytes"),
        ({"box": (4,)}, "`box` has 1 entries"),
        ({"box": (2, 4), "strides": (12, 2)}, "the last must be 1"),
        ({"box": (2, 4), "swizzle": 48}, "`swizzle` must be one of"),
    ],
)
def test_a_map_that_the_driver_would_refuse(options, words):
    with pytest.raises(ptxsim.LaunchError, match=rf"args\[0\]: .*{words}"):
        ptxsim.loads(BY_VALUE).launch(args=[ptxsim.TensorMap(MATRIX, **options), 0])
