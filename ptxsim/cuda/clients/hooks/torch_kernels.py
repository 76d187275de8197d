"""Chooses the kernel that each of torch's operators has for CUDA tensors."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import torch

from .callers import name_buffer
from .torch_gaps import ADAPTED, COMPOSED
from .torch_graphs import keep_if_captured
from .torch_operators import OnCpu

# These launch no kernel, and neither do views.
_NATIVE = {"_efficientzerotensor", "empty", "empty_strided", "is_set_to", "record_stream", "resize_", "set_"}
# These have one version for all devices, which picks a kernel by itself.
_SELF_DISPATCHING = ("aten::copy_", "aten::convolution", "aten::_convolution")
_CPU_KEYS = ("CPU", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_libraries: list[Any] = []  # registrations end with their library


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
        if name in COMPOSED or has_kernel(full_name, "CompositeImplicitAutograd"):
            steps = (
                COMPOSED.get(name) or getattr(getattr(torch.ops.aten, name), overload or "default").decompose
            )
            library.impl(short_name, steps, "AutogradCUDA")  # it is differentiated step by step
            library.impl(short_name, steps, "CUDA")
        elif name in ADAPTED or any(has_kernel(full_name, key) for key in _CPU_KEYS):
            library.impl(short_name, OnCpu(name, overload), "CUDA")
        else:
            library.impl(short_name, _refusal(name), "CUDA")


class Naming:
    """Wraps a kernel that allocates."""

    def __init__(self, name: str) -> None:
        self._kernel = torch.library.get_kernel(f"aten::{name}", "CUDA")

    def __call__(self, keys: Any, *arguments: Any, **keywords: Any) -> Any:
        tensor = self._kernel.call_boxed(keys, *arguments, **keywords)
        name_buffer(tensor.data_ptr())
        keep_if_captured(tensor)
        return tensor


def register() -> None:
    _libraries.append(library := torch.library.Library("aten", "IMPL"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a kernel is replaced
        _replace_kernels(library)
        if hasattr(torch.library, "get_kernel"):  # from 2.9 on
            for name in ("empty.memory_format", "empty_strided"):
                library.impl(name, Naming(name), "CUDA", with_keyset=True)
