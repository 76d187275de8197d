"""Runs PTX on a real GPU through NVIDIA's driver. It needs only NumPy."""

import ctypes
import os
from functools import cache

import numpy as np

_LOG_BUFFER, _LOG_SIZE = 5, 6  # CU_JIT_ERROR_LOG_BUFFER and its size
_MAX_DYNAMIC_SHARED = 8  # CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


class GpuError(Exception):
    pass


@cache
def _driver():
    try:
        return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError as error:
        raise GpuError(f"NVIDIA's driver is not installed: {error}") from error


def call(function, *arguments):
    """Calls the driver, and raises its error by name."""
    if status := getattr(_driver(), function)(*arguments):
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(status, ctypes.byref(name))
        raise GpuError(f"{function}: {(name.value or b'unknown error').decode()}")


def _made(function, *arguments):
    handle = ctypes.c_void_p()
    call(function, ctypes.byref(handle), *arguments)
    return handle


@cache
def _context():
    call("cuInit", 0)
    return _made("cuDevicePrimaryCtxRetain", 0)


def description():
    _context()
    name, version = ctypes.create_string_buffer(256), ctypes.c_int()
    call("cuDeviceGetName", name, len(name), 0)
    call("cuDriverGetVersion", ctypes.byref(version))
    return f"{name.value.decode()}, CUDA {version.value // 1000}.{version.value % 1000 // 10}"


def _triple(size):
    return (*((size,) if isinstance(size, int) else size), 1, 1)[:3]


class Module:
    """Like `ptxsim.loads(text)`. Scalar arguments are NumPy scalars or bytes, which have a size."""

    def __init__(self, text):
        call("cuCtxSetCurrent", _context())
        log = ctypes.create_string_buffer(4096)
        options = (ctypes.c_int * 2)(_LOG_BUFFER, _LOG_SIZE)
        values = (ctypes.c_void_p * 2)(ctypes.addressof(log), len(log))
        try:
            self._handle = _made("cuModuleLoadDataEx", text.encode(), 2, options, values)
        except GpuError as error:
            raise GpuError(f"{error}\n{log.value.decode()}") from None

    def launch(self, kernel, *, grid, block, args, shared_bytes=0):
        """Arrays are copied in and back. A callable argument gets their device addresses, by position."""
        function = _made("cuModuleGetFunction", self._handle, kernel.encode())
        call("cuFuncSetAttribute", function, _MAX_DYNAMIC_SHARED, shared_bytes)
        arrays = {at: argument for at, argument in enumerate(args) if isinstance(argument, np.ndarray)}
        buffers = {at: _made("cuMemAlloc_v2", ctypes.c_size_t(array.nbytes)) for at, array in arrays.items()}
        addresses = {at: buffer.value for at, buffer in buffers.items()}
        for at, array in arrays.items():
            call("cuMemcpyHtoD_v2", buffers[at], array.ctypes, ctypes.c_size_t(array.nbytes))
        given = (buffers.get(at, argument) for at, argument in enumerate(args))
        values = (argument(addresses) if callable(argument) else argument for argument in given)
        cells = [ctypes.create_string_buffer(memoryview(value).tobytes()) for value in values]
        pointers = (ctypes.c_void_p * len(cells))(*map(ctypes.addressof, cells))
        call("cuLaunchKernel", function, *_triple(grid), *_triple(block), shared_bytes, None, pointers, None)
        call("cuCtxSynchronize")
        for at, array in arrays.items():
            call("cuMemcpyDtoH_v2", array.ctypes, buffers[at], ctypes.c_size_t(array.nbytes))
            call("cuMemFree_v2", buffers[at])
