"""Clients of NVRTC, nvJitLink, cuBLAS and cubins. The arguments are a case and its files."""

import ctypes
import sys
from ctypes import byref, c_char_p, c_int, c_uint64

from driver import call, get, pointers, start, status

OVERRUN = b"""__device__ int twice(int x) { return 2 * x; }
extern "C" __global__ void fill(int *out) {
    out[threadIdx.x] = twice(threadIdx.x);
}"""


def launch(kernel, threads, *arguments):
    return status("cuLaunchKernel", kernel, 1, 1, 1, threads, 1, 1, 0, 0, pointers(*arguments), 0)


def run_and_overrun(cubin):
    start()
    kernel = get("cuModuleGetFunction", get("cuModuleLoadData", cubin), b"fill")
    out, values = c_uint64(get("cuMemAlloc_v2", 12)), (c_int * 3)()
    assert launch(kernel, 3, out) == 0
    call("cuMemcpyDtoH_v2", values, out, 12)
    print(list(values), launch(kernel, 4, out) or status("cuCtxSynchronize"))


def product(library, name, handle):
    call(getattr(library, f"{name}Size"), handle, byref(size := c_uint64()))
    call(getattr(library, name), handle, content := ctypes.create_string_buffer(size.value))
    return content.raw


def compiled(path, option, kind):
    nvrtc = ctypes.CDLL(path)
    program = get(nvrtc.nvrtcCreateProgram, OVERRUN, b"fill.cu", 0, 0, 0)
    assert status(nvrtc.nvrtcCompileProgram, program, 1, (c_char_p * 1)(b"--nonsense")) == 5
    program = get(nvrtc.nvrtcCreateProgram, OVERRUN, b"fill.cu", 0, 0, 0)
    call(nvrtc.nvrtcCompileProgram, program, 2, (c_char_p * 2)(b"-arch=sm_90", option))
    return product(nvrtc, f"nvrtcGet{kind}", program)


def nvrtc(path):
    run_and_overrun(compiled(path, b"-DUNUSED", "CUBIN"))


def linked(nvrtc_path, path):
    code, linker = compiled(nvrtc_path, b"-dlto", "LTOIR"), ctypes.CDLL(path)
    link = get(linker.nvJitLinkCreate, 2, (c_char_p * 2)(b"-arch=sm_90", b"-lto"))
    call(linker.nvJitLinkAddData, link, 3, code, len(code), b"fill")
    call(linker.nvJitLinkComplete, link)
    run_and_overrun(product(linker, "nvJitLinkGetLinkedCubin", link))


def cublas(path):
    library = ctypes.CDLL(path)
    handle = get(library.cublasCreate_v2)
    call(library.cublasSetMathMode, handle, 3)
    call(library.cublasGetMathMode, handle, byref(mode := c_int()))
    print(mode.value, library.cublasGetStatusName(0), status(library.cublasSgemm_v2, handle))
    call(library.cublasDestroy_v2, handle)
    assert status(library.cublasSetMathMode, handle, 3) == 1


def cubin(path):
    start()
    module = get("cuModuleLoad", path.encode())
    hungry, out = get("cuModuleGetFunction", module, b"hungry"), c_uint64(get("cuMemAlloc_v2", 4))
    print(get("cuFuncGetAttribute", 4, hungry), get("cuFuncGetAttribute", 0, hungry), end=" ")
    print(get("cuOccupancyMaxActiveBlocksPerMultiprocessor", hungry, 96, 0), launch(hungry, 1024, out))

    count = c_int.from_address(get("cuLibraryGetManaged", 0, module, b"count"))
    assert count.value == 40
    count.value += 1
    assert status("cuLibraryGetManaged", 0, 0, module, b"plain") == 500
    kernel = get("cuModuleGetFunction", module, b"bump")
    assert launch(kernel, 1, out) == 0 == status("cuCtxSynchronize")
    assert count.value == 42
    launch(kernel, 2, out)


globals()[sys.argv[1]](*sys.argv[2:])
