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
    assert count.value == 40 and get("cuPointerGetAttribute", 8, byref(count)) == 1
    count.value += 1
    assert status("cuLibraryGetManaged", 0, 0, module, b"plain") == 500
    kernel = get("cuModuleGetFunction", module, b"bump")
    assert launch(kernel, 1, out) == 0 == status("cuCtxSynchronize")
    assert count.value == 42
    launch(kernel, 2, out)


def variants():
    start()
    device, context = (c_int * 2)(1, 0), get("cuCtxGetCurrent")
    pool = get("cuMemPoolCreate", (c_int * 22)(1, 0, 1, 0))
    call("cuMemSetMemPool", device, 1, pool)
    assert get("cuMemGetMemPool", device, 1) == get("cuDeviceGetMemPool", 0) == pool
    assert get("cuMemGetDefaultMemPool", device, 1) == get("cuDeviceGetDefaultMemPool", 0) != pool
    assert get("cuMemPoolGetAccess", pool, device) == 3

    source, target = get("cuMemAllocManaged", 4, 1), get("cuMemAllocManaged", 4, 1)
    c_int.from_address(source).value = 7
    call("cuMemcpyPeer", target, context, source, context, 4)
    call("cuCtxSynchronize")
    assert c_int.from_address(target).value == 7
    first, second = get("cuStreamCreate", 0), get("cuStreamCreate", 0)
    for size, expected in ((4, 0), (8, 1)):
        arrays = (c_uint64 * 2)(source, target), (c_uint64 * 2)(4, size)
        assert (
            status("cuMemPrefetchBatchAsync", *arrays, 2, device, byref(c_uint64()), 1, 0, first) == expected
        )

    call("cuStreamSetAttribute", first, 3, (c_int * 16)(2))
    call("cuStreamCopyAttributes", second, first)
    call("cuStreamGetAttribute", second, 3, policy := (c_int * 16)())
    assert (policy[0], status("cuCtxEnablePeerAccess", context, 0)) == (2, 101)


globals()[sys.argv[1]](*sys.argv[2:])
