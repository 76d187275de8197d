"""Numba, PyCUDA, cuda-python and tinygrad use the driver as it is. They gain source lines and names."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

from .callers import name_buffer, with_python_lines


def _name_buffers(owner: Any, name: str, name_result: Callable[[Any], None]) -> None:
    allocate = getattr(owner, name)

    @wraps(allocate)
    def allocate_and_name(*arguments: Any, **keywords: Any) -> Any:
        result = allocate(*arguments, **keywords)
        name_result(result)
        return result

    setattr(owner, name, allocate_and_name)


def adapt_numba(dispatcher: Any) -> None:
    create = dispatcher.CUDADispatcher.__init__

    def create_with_lines(self: Any, py_func: Any, targetoptions: Any, *others: Any, **keywords: Any) -> None:
        options = {**targetoptions, "lineinfo": not targetoptions.get("debug")}
        create(self, py_func, options, *others, **keywords)

    dispatcher.CUDADispatcher.__init__ = create_with_lines


def adapt_numba_code(codegen: Any) -> None:
    """It would link the PTX into a cubin, which loses the source lines."""
    from cuda.core import ObjectCode

    load = codegen.CUDACodeLibrary.get_cufunc

    def load_ptx(self: Any) -> Any:
        if self._cufunc_cache or self._linking_files or len(texts := self.get_asm_strs()) != 1:
            return load(self)
        self.get_cubin = lambda: ObjectCode.from_ptx(texts[0].encode())
        try:
            return load(self)
        finally:
            del self.get_cubin

    codegen.CUDACodeLibrary.get_cufunc = load_ptx


def adapt_pycuda(driver: Any) -> None:
    _name_buffers(driver, "mem_alloc", lambda memory: name_buffer(int(memory)))


def adapt_pycuda_compiler(compiler: Any) -> None:
    create = compiler.SourceModule.__init__

    def create_with_lines(self: Any, source: str, *others: Any, **keywords: Any) -> None:
        create(self, with_python_lines(source), *others, **keywords)

    compiler.SourceModule.__init__ = create_with_lines
    compiler.DEFAULT_NVCC_FLAGS.append("-lineinfo")


def adapt_cuda_python(driver: Any) -> None:
    """Numba allocates through it too."""
    _name_buffers(driver, "cuMemAlloc", lambda pair: name_buffer(int(pair[1] or 0), has_status=True))


def adapt_tinygrad(helpers: Any) -> None:
    """It would first look for a real GPU. Its own PTX needs no compiler."""
    if hasattr(helpers, "DEV") and not helpers.DEV.device:
        helpers.DEV.value = "CUDA:PTX"
