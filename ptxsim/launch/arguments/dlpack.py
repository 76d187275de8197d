"""Viewing another library's tensor as a NumPy array."""

import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from ptxsim.launch.arguments.arrays import Array
from ptxsim.launch.arguments.elements import dtype_of
from ptxsim.report import LaunchError

_UNSIGNED = 1
_LACKED_BY_NUMPY = {4: "bf16", 10: "e4m3", 12: "e5m2"}  # by DLDataTypeCode
_CODE_OFFSETS = {b"dltensor": 20, b"dltensor_versioned": 52}  # of the type's code in the managed tensor

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _AsUnsigned:
    """Relabels the types that NumPy refuses, on their way from the tensor's library."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor
        self.type: str | None = None
        self.is_versioned = True

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self._tensor.__dlpack__(**options)
        name = _capsule_name(capsule)
        self.is_versioned = name != b"dltensor"
        code = ctypes.c_uint8.from_address(_capsule_pointer(capsule, name) + _CODE_OFFSETS[name])
        if code.value in _LACKED_BY_NUMPY:
            self.type, code.value = _LACKED_BY_NUMPY[code.value], _UNSIGNED
        return capsule


def from_dlpack(tensor: Any) -> Array:
    """The tensor's own memory."""
    # PyTorch will not export a tensor that records gradients.
    source = _AsUnsigned(tensor.detach() if getattr(tensor, "requires_grad", False) else tensor)
    try:
        array = np.from_dlpack(source)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise LaunchError(f"the tensor must be in the CPU's memory, and of a plain type: {error}") from None
    if not source.is_versioned:
        # The older protocol cannot say that a tensor may be written, so NumPy assumes that it may not.
        interface = array.__array_interface__ | {"data": (array.ctypes.data, False)}
        array = np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))
    return array.view(dtype_of(source.type)) if source.type else array
