"""NVIDIA's closed libraries. Many programs make a cuBLAS handle that they may never use, so that works."""

import re

from ptxsim.cuda.api.call import Call
from ptxsim.cuda.errors import CudaError

CLOSED_LIBRARIES = {
    "libcublas": "cuBLAS",
    "libcudnn": "cuDNN",
    "libcufft": "cuFFT",
    "libcurand": "cuRAND",
    "libcusolver": "cuSOLVER",
    "libcusparse": "cuSPARSE",
    "libcutensor": "cuTENSOR",
    "libnccl": "NCCL",
    "libnpp": "NPP",
    "libnvjpeg": "nvJPEG",
}
# All that might look into a handle. The others need no device, and are left to the library.
CUBLAS_FUNCTIONS = rb"cublas(?!Xt|\w*Logger|Get(Status|Property|Version|CudartVersion|Error))\w+"
CUBLAS_LT_FUNCTIONS = (
    rb"cublasLt(Create|Destroy|Matmul(Algo(Check|GetHeuristic|GetIds|Init))?|MatrixTransform)"
)

_SETTING = re.compile(r"cublas([GS]et)(Stream|Workspace|\w+Mode|SmCountTarget|EmulationStrategy)")
_SUCCESS, _NOT_INITIALIZED, _INVALID_VALUE, _NOT_SUPPORTED = 0, 1, 7, 15


class _Handle(dict[str, int]):
    """Its settings."""


def cannot_run(library: str) -> str:
    return (
        f"{library} cannot run on the simulator, since its kernels are closed machine code, so its calls "
        "fail. Leave them out, or do their work on the CPU or in a kernel of your own"
    )


def cublas_call(call: Call, function: str) -> int:
    (first, second, *_), name = call.arguments, function.replace("_v2", "")
    handle, setting = call.process.handles.get(first), _SETTING.fullmatch(name)
    try:
        if name in ("cublasCreate", "cublasLtCreate"):
            call.put_handle(first, _Handle())
        elif not setting and not name.endswith("Destroy"):
            call.process.simulator.tell(f"the program calls `{name}`. {cannot_run('cuBLAS')}")
            return _NOT_SUPPORTED
        elif not isinstance(handle, _Handle):
            return _NOT_INITIALIZED
        elif not setting:
            del call.process.handles[first]
        elif setting[1] == "Set":
            handle[setting[2]] = second
        else:
            size = 8 if setting[2] == "Stream" else 4
            call.memory.write(second, handle.get(setting[2], 0).to_bytes(8, "little")[:size])
    except CudaError:
        return _INVALID_VALUE
    return _SUCCESS
