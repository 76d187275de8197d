"""Prepares torch, its compiler and its builder of extensions."""

from __future__ import annotations

from functools import wraps
from typing import Any

from . import simulator
from .callers import with_python_lines
from .timing import milliseconds_of


def adapt(torch: Any) -> None:
    if not torch.version.cuda:
        return simulator.tell(
            f"torch {torch.__version__} was built without CUDA, so it has no `cuda` tensors. "
            "Install the CUDA build, which needs no GPU here: it is the one that PyPI has for Linux"
        )
    from .torch_graphs import allow_allocation
    from .torch_kernels import register

    register()
    allow_allocation()
    torch.backends.cudnn.enabled = False
    torch.backends.cuda.enable_flash_sdp(False)
    torch.backends.cuda.enable_mem_efficient_sdp(False)
    torch.backends.cuda.enable_cudnn_sdp(False)


def adapt_dynamo(dynamo: Any) -> None:
    """It must not compile these kernels, when compiled code calls an operator."""
    from .torch_kernels import Naming
    from .torch_operators import OnCpu

    for kernel in (OnCpu, Naming):
        kernel.__call__ = dynamo.disable(kernel.__call__)  # type: ignore[method-assign]


def adapt_benchmarks(benchmarking: Any) -> None:
    """All candidates tie, so that the first wins in every run."""

    def run_once(self: Any, _callable: Any, *arguments: Any, **keywords: Any) -> float:
        milliseconds_of(_callable)
        return 1.0

    type(benchmarking.benchmarker).benchmark_gpu = run_once


def adapt_extensions(cpp_extension: Any) -> None:
    load = cpp_extension.load_inline

    @wraps(load)
    def load_with_lines(
        name: str, cpp_sources: Any, cuda_sources: Any = None, *others: Any, **keywords: Any
    ) -> Any:
        sources = [cuda_sources] if isinstance(cuda_sources, str) else cuda_sources or []
        return load(name, cpp_sources, [*map(with_python_lines, sources)], *others, **keywords)

    cpp_extension.load_inline = load_with_lines
    cpp_extension.COMMON_NVCC_FLAGS.append("-lineinfo")
