"""Operators whose version for the CPU does less than the GPU's, or is missing."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

_HALVES = (torch.float16, torch.bfloat16)


def _product(operator: Any, *arguments: Any, **keywords: Any) -> Any:
    """Of halves, in single precision as on a GPU, which is also many times as fast."""
    tensors = [one for one in arguments if isinstance(one, torch.Tensor)]
    types = {one.dtype for one in tensors}
    wanted = next((one for one in arguments if isinstance(one, torch.dtype)), None)
    if not wanted and (len(types) > 1 or types.isdisjoint(_HALVES) or "out" in keywords):
        return operator(*arguments, **keywords)
    out = keywords.pop("out", None)
    result = operator.overloadpacket(*(one.float() for one in tensors), **keywords).to(wanted or types.pop())
    return result if out is None else out.resize_(result.shape).copy_(result)


def _in_single(operator: Any, *arguments: Any) -> Any:
    """The CPU would round each partial sum to a half. A layer norm's statistics stay single."""
    half, is_layer_norm = arguments[0].dtype, "layer_norm" in operator.name()
    types = {one.dtype for one in arguments if torch.is_tensor(one) and one.is_floating_point()}
    if half not in _HALVES or (len(types) > 1 and not is_layer_norm):
        return operator(*arguments)
    results = operator(*(one.float() if getattr(one, "dtype", None) == half else one for one in arguments))
    if torch.is_tensor(results):
        return results.to(half)
    count = 1 if operator.name() == "aten::native_layer_norm" else len(results)
    return (*(None if one is None else one.to(half) for one in results[:count]), *results[count:])


def _softmax(operator: Any, values: Any, axis: int, widens: bool, **keywords: Any) -> Any:
    return operator(values.float() if widens else values, axis, False, **keywords)


def _softmax_backward(
    operator: Any, gradient: Any, output: Any, axis: int, type: Any, **keywords: Any
) -> Any:
    return operator(gradient, output, axis, gradient.dtype, **keywords).to(type)


# Each is called with the operator, and its arguments as CPU tensors.
ADAPTED: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("mm", "bmm", "addmm", "baddbmm"), _product),
    **dict.fromkeys(("convolution", "convolution_backward", "embedding_dense_backward"), _in_single),
    **dict.fromkeys(("native_layer_norm", "native_layer_norm_backward"), _in_single),
    **dict.fromkeys(("native_group_norm", "native_group_norm_backward"), _in_single),
    **dict.fromkeys(("_softmax", "_log_softmax"), _softmax),
    **dict.fromkeys(("_softmax_backward_data", "_log_softmax_backward_data"), _softmax_backward),
}


def _biased(gates: Any, bias: Any) -> Any:
    return gates if bias is None else gates + bias


def _lstm_cell(given: Any, hidden: Any, cell: Any, given_bias: Any = None, hidden_bias: Any = None) -> Any:
    gates = _biased(given, given_bias) + _biased(hidden, hidden_bias)
    let_in, keep, candidate, let_out = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + let_in.sigmoid() * candidate.tanh()
    return let_out.sigmoid() * cell.tanh(), cell, gates


def _gru_cell(given: Any, hidden: Any, state: Any, given_bias: Any = None, hidden_bias: Any = None) -> Any:
    new, old = _biased(given, given_bias).chunk(3, 1), _biased(hidden, hidden_bias).chunk(3, 1)
    reset, keep = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    candidate = (new[2] + reset * old[2]).tanh()
    return candidate + keep * (state - candidate), candidate


# Made of other operators. The last result is a workspace that only the GPU's backward pass would read.
COMPOSED = {"_thnn_fused_lstm_cell": _lstm_cell, "_thnn_fused_gru_cell": _gru_cell}
