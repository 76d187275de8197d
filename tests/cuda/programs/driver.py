"""A client of the driver API that needs no compiler. Each case checks itself, and is chosen by its name."""

import ctypes
import os
import random
import sys
from ctypes import byref, c_int, c_uint32, c_uint64

PTX = b"""
.version 8.0
.target sm_90
.address_size 64
.const .u32 step;
.visible .entry count(.param .u32 start, .param .u64 out) {
  .reg .b32 %r<4>; .reg .b64 %rd<2>;
  ld.param.u32 %r0, [start]; ld.param.u64 %rd0, [out]; ld.const.u32 %r1, [step];
  mov.u32 %r2, %tid.x; mad.lo.u32 %r3, %r2, %r1, %r0; mad.wide.u32 %rd1, %r2, 4, %rd0;
  st.global.u32 [%rd1], %r3;
  ret;
}
.visible .entry tile(.param .align 64 .b8 map[128], .param .u64 out) {
  .shared .align 128 .b8 box[32]; .shared .align 8 .b64 done;
  .reg .b32 %r<3>; .reg .b64 %rd<2>; .reg .pred %p;
  mov.u64 %rd0, map; cvta.param.u64 %rd0, %rd0; ld.param.u64 %rd1, [out]; mov.u32 %r0, 4; mov.u32 %r1, 1;
  mbarrier.init.shared.b64 [done], 1;
  fence.proxy.async;
  mbarrier.arrive.expect_tx.shared.b64 _, [done], 32;
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes
    [box], [%rd0, {%r0, %r1}], [done];
wait:
  mbarrier.try_wait.parity.shared.b64 %p, [done], 0;
  @!%p bra wait;
  ld.shared.u32 %r2, [box+20]; st.global.u32 [%rd1], %r2;
  ret;
}
"""
driver = ctypes.CDLL("libcuda.so.1")


def status(name, *arguments):
    function = getattr(driver, name) if isinstance(name, str) else name
    return function(*(c_uint64(one) if isinstance(one, int) else one for one in arguments))


def call(name, *arguments):
    assert (code := status(name, *arguments)) == 0, (name, code)


def get(name, *arguments):
    call(name, byref(result := c_uint64()), *arguments)
    return result.value


def pointers(*values):
    return (c_uint64 * len(values))(*map(ctypes.addressof, values))


def start():
    call("cuInit", 0)
    assert status("cuMemAlloc_v2", byref(c_uint64()), 4) == 201
    get("cuCtxCreate_v2", 0, 0)
    return get("cuModuleLoadData", PTX)


def modules():
    module, out, values = start(), c_uint64(get("cuMemAlloc_v2", 16)), (c_int * 4)()
    call("cuMemsetD32_v2", get("cuModuleGetGlobal_v2", 0, module, b"step"), 1000, 1)
    kernel, first = get("cuModuleGetFunction", module, b"count"), c_int(7)
    call("cuLaunchKernel", kernel, 1, 1, 1, 4, 1, 1, 0, 0, pointers(first, out), 0)
    packed, size = (c_uint64 * 2)(8, out.value), c_uint64(16)
    extra = (c_uint64 * 5)(1, ctypes.addressof(packed), 2, ctypes.addressof(size), 0)
    call("cuLaunchKernel_ptsz", kernel, 1, 1, 1, 2, 1, 1, 0, 0, 0, extra)
    call("cuMemcpyDtoH_v2", values, out, 16)
    assert list(values) == [8, 1008, 2007, 3007]
    assert status("cuModuleGetFunction", byref(c_uint64()), module, b"absent") == 500
    call("cuModuleUnload", module)
    assert status("cuLaunchKernel", kernel, 1, 1, 1, 4, 1, 1, 0, 0, pointers(first, out), 0) == 400


def tensor_maps():
    kernel, cells = get("cuModuleGetFunction", start(), b"tile"), c_uint64(get("cuMemAlloc_v2", 128))
    call("cuMemcpyHtoD_v2", cells, (c_int * 32)(*range(32)), 128)
    room = ctypes.create_string_buffer(192)
    map = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 64)
    shape = (c_uint64 * 2)(8, 4), (c_uint64 * 1)(32), (c_uint32 * 2)(4, 2), (c_uint32 * 2)(1, 1)
    assert status("cuTensorMapEncodeTiled", map, 3, 2, cells.value + 4, *shape, 0, 0, 0, 0) == 1
    call("cuTensorMapEncodeTiled", map, 3, 2, cells, *shape, 0, 0, 0, 0)
    call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, 0, pointers(map, cells), 0)
    call("cuMemcpyDtoH_v2", byref(value := c_int()), cells, 4)
    assert value.value == 2 * 8 + 5


def entry_points():
    def find(name, version, flags=0):
        call("cuGetProcAddress_v2", name, byref(found := c_uint64()), version, flags, 0)
        return found.value

    def address(name):
        return ctypes.cast(getattr(driver, name), ctypes.c_void_p).value

    assert find(b"cuCtxCreate", 11000) == address("cuCtxCreate_v2")
    assert find(b"cuCtxCreate", 13000) == address("cuCtxCreate_v4")
    assert find(b"cuMemcpyHtoD", 12000, 2) == address("cuMemcpyHtoD_v2_ptds")
    assert find(b"cuNothing", 13000) == 0
    for major in (12, 13):
        assert get(ctypes.CDLL(f"libcudart.so.{major}").cudaRuntimeGetVersion) // 1000 == major


def closed_descriptors():
    """Every low number becomes a copy of the standard output, which must get nothing and stay open."""
    runtime, numbers = ctypes.CDLL("libcudart.so.13"), range(3, 256)
    if "late" in sys.argv:
        call(runtime.cudaMemset, cell := get(runtime.cudaMalloc, 4), 7, 4)
    for number in numbers:
        os.dup2(1, number)
    os.environ.clear()
    if not (child := os.fork()):
        os._exit(not all(map(os.fstat, numbers)))
    assert os.waitpid(child, 0)[1] == 0
    if "late" in sys.argv:
        call(runtime.cudaMemcpy, byref(value := c_int()), cell, 4, 2)
        assert value.value == 0x07070707
    else:
        modules()


def bad_ptx():
    start()
    assert status("cuModuleLoadData", byref(c_uint64()), PTX.replace(b"mad.lo", b"mud.lo")) == 218


def nonsense():
    """Calls the named functions with arguments that make no sense together."""
    module, chooser, runtime = start(), random.Random(1), ctypes.CDLL("libcudart.so.13")
    room = ctypes.create_string_buffer(1 << 16)
    for name in sys.argv[2:] * 12:
        get("cuCtxCreate_v2", 0, 0)
        real = [module, get("cuMemAlloc_v2", 64), get("cuStreamCreate", 0), get("cuEventCreate", 0)]
        if status("cuModuleGetFunction", byref(kernel := c_uint64()), module, b"count"):
            module = get("cuModuleLoadData", PTX)
        ctypes.memset(room, chooser.choice([0, 1, 255]), len(room))
        words = [
            0,
            0,
            1,
            2,
            64,
            2**31,
            2**40,
            2**63,
            2**64 - 1,
            kernel.value,
            *real,
            *[ctypes.addressof(room)] * 6,
        ]
        status(getattr(runtime if name.startswith("cuda") else driver, name), *chooser.choices(words, k=16))
        if status("cuCtxSynchronize"):
            call("cuDevicePrimaryCtxReset_v2", 0)
    print("survived")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
