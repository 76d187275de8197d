"""CPU tensors over the bytes of CUDA tensors."""

from __future__ import annotations

from typing import Any

import torch

from . import simulator

CPU, CUDA = torch.device("cpu"), torch.device("cuda", 0)


def cpu_view(tensor: Any, storages: dict[int, Any]) -> Any:
    """Views that are made with the same `storages` share theirs, so that torch still sees an overlap."""
    view = torch.empty(0, dtype=tensor.dtype, device=CPU)
    if not tensor.numel():
        return view.resize_(tensor.shape)  # an `out=` must be able to grow
    storage = tensor.untyped_storage()
    if (address := storage.data_ptr()) not in storages:
        on_host = address + simulator.host_offset()
        storages[address] = torch._C._construct_storage_from_data_pointer(on_host, CPU, storage.nbytes())
    view.set_(storages[address], tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(view, tensor.is_conj())
    torch._C._set_neg(view, tensor.is_neg())
    return view


def mark_written(tensor: Any) -> None:
    if tensor.numel():
        size = tensor.element_size()
        axes = [(tensor.size(axis), tensor.stride(axis) * size) for axis in range(tensor.dim())]
        simulator.wrote(tensor.data_ptr(), [*axes, (size, 1)])


def fill_from(tensor: Any, values: Any) -> Any:
    cpu_view(tensor, {}).copy_(values)
    mark_written(tensor)
    return tensor


def to_device(values: Any) -> Any:
    if values.layout != torch.strided:
        raise NotImplementedError("warplens does not simulate sparse CUDA tensors. Keep them on the CPU")
    return fill_from(torch.empty_like(values, device=CUDA), values)
