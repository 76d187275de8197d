"""Prepares torch, its compiler and its builder of extensions."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from . import simulator
from .callers import name_buffer, with_python_lines
from .timing import milliseconds_of
from .torch_operators import ADAPTED, OnCpu

# These launch no kernel, and neither do views.
_NATIVE = {"_efficientzerotensor", "empty", "empty_strided", "is_set_to", "record_stream", "resize_", "set_"}
# These have one version for all devices, which picks a kernel by itself.
_SELF_DISPATCHING = ("aten::copy_", "aten::convolution", "aten::_convolution")
_CPU_KEYS = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_libraries = []  # registrations end with their library


def _refusal(name: str) -> Callable[..., None]:
    def refuse(*arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError(
            f"warplens runs torch's own operators on the CPU, and `{name}` has no version for it. "
            "Use another operator, or do this step on CPU tensors"
        )

    return refuse


def _replace_kernels(library: Any) -> None:
    has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
    for full_name in {*torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"), *_SELF_DISPATCHING}:
        space, _, short_name = full_name.partition("::")
        name, _, overload = short_name.partition(".")
        if space != "aten" or name in _NATIVE:
            continue
        results = torch._C._get_schema(f"aten::{name}", overload).returns
        if any(result.alias_info and not result.alias_info.is_write for result in results):
            continue
        if has_kernel(full_name, "CompositeImplicitAutograd"):  # it is differentiated step by step
            steps = getattr(getattr(torch.ops.aten, name), overload or "default").decompose
            library.impl(short_name, steps, "AutogradCUDA")
            library.impl(short_name, steps, "CUDA")
        elif name in ADAPTED or any(has_kernel(full_name, key) for key in _CPU_KEYS):
            library.impl(short_name, OnCpu(name, overload), "CUDA")
        else:
            library.impl(short_name, _refusal(name), "CUDA")


class _Naming:
    """Wraps a kernel that allocates."""

    def __init__(self, name: str) -> None:
        self._kernel = torch.library.get_kernel(f"aten::{name}", "CUDA")

    def __call__(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        tensor = self._kernel.call_boxed(keys, *arguments, **keywords)
        name_buffer(tensor.data_ptr())
        return tensor


def adapt(module: Any) -> None:
    if not torch.version.cuda:
        return simulator.tell(
            f"torch {torch.__version__} was built without CUDA, so it has no `cuda` tensors. "
            "Install the CUDA build, which needs no GPU here: it is the one that PyPI has for Linux"
        )
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        _replace_kernels(library)
        if hasattr(torch.library, "get_kernel"):  # from 2.9 on
            for name in ("empty.memory_format", "empty_strided"):
                library.impl(name, _Naming(name), "CUDA", with_keyset=True)
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)


def adapt_dynamo(dynamo: Any) -> None:
    """It must not compile these kernels, when compiled code calls an operator."""
    for kernel in (OnCpu, _Naming):
        kernel.__call__ = dynamo.disable(kernel.__call__)  # type: ignore[method-assign,union-attr]


def adapt_inductor(compile_fx: Any) -> None:
    """A graph could not capture the operators that run on the CPU."""
    compile_fx.cudagraphify = lambda model, *arguments, **keywords: model


def adapt_benchmarks(benchmarking: Any) -> None:
    """All candidates tie, so that the first wins in every run."""

    def run_once(self: Any, _callable: Any, *arguments: Any, **keywords: Any) -> float:
        milliseconds_of(_callable)
        return 1.0

    type(benchmarking.benchmarker).benchmark_gpu = run_once


def adapt_extensions(cpp_extension: Any) -> None:
    load = cpp_extension.load_inline

    @wraps(load)
    def load_with_lines(name: str, cpp_sources: Any, cuda_sources: Any = None, *others: Any, **keywords: Any) -> Any:
        sources = [cuda_sources] if isinstance(cuda_sources, str) else cuda_sources or []
        return load(name, cpp_sources, [*map(with_python_lines, sources)], *others, **keywords)

    cpp_extension.load_inline = load_with_lines
    cpp_extension.COMMON_NVCC_FLAGS.append("-lineinfo")
