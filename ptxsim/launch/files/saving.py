"""Writing a launch from Python as a launch file."""

import math
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ptxsim.engine.memory import Bytes
from ptxsim.launch.arguments.arrays import Array, save_array
from ptxsim.launch.arguments.elements import LARGEST_EXACT, Number, type_of, typed_view
from ptxsim.launch.arguments.parameters import Packed, Signature, What
from ptxsim.launch.arguments.python import Arguments, Held, Lent, Node
from ptxsim.launch.arguments.tensors import TensorMap
from ptxsim.launch.files.rendering import relative_path, render
from ptxsim.launch.files.schema import TYPES
from ptxsim.launch.loaded import Loaded


class Saver:
    """Files are named after the launch file: `case.launch.json` has `case.arg2.npy` beside it."""

    def __init__(self, path: Path, module: Loaded, arguments: Arguments) -> None:
        self._path, self._module, self._arguments = path, module, arguments
        self._stem = path.name.removesuffix(".json").removesuffix(".launch")
        self._arrays: dict[str, Array] = {}
        self._buffers: list[dict[str, Any]] = []
        self._references: dict[int, Any] = {}
        self._lists = count()
        for data, offsets in arguments.stretches:
            self._add_buffer(data, offsets)

    def _stored(self, name: str, array: Array) -> dict[str, Any]:
        file = f"{self._stem}.{name}.npy"
        self._arrays[file] = array
        return {"type": type_of(array.dtype), "file": file}

    def _add_buffer(self, data: Bytes, offsets: dict[int, int]) -> None:
        largest = next(iter(offsets))
        array = self._arguments.arrays[largest]
        name = f"arg{self._arguments.positions[largest]}"
        if any(buffer["name"].partition("_")[0] == name for buffer in self._buffers):
            name += f"_{largest}"
        is_typed = type_of(array.dtype) != "b8"
        if not is_typed or any(size % array.itemsize for size in (len(data), *offsets.values())):
            array = data
        elif array.nbytes != len(data):
            array = data.view(array.dtype)
        elif not array.flags.c_contiguous:
            array = array.T
        self._buffers.append({"name": name, **self._stored(name, array)})
        for number, offset in offsets.items():
            self._references[number] = (
                {"buffer": name, "offset": offset // array.itemsize} if offset else name
            )

    def _value(self, node: Node) -> Any:
        if isinstance(node, Lent):
            return self._references[node.number]
        if isinstance(node, list):
            return {"struct": [self._value(field) for field in node]}
        if isinstance(node, Held):
            return {"name": f"list{next(self._lists)}", "holds": [*map(self._value, node.fields)]}
        if isinstance(node, TensorMap):
            return self._tensor_map(node)
        assert isinstance(node, Packed)
        if node.what is What.NUMBER:
            return {f"b{8 * len(node.content)}": hex(int.from_bytes(node.content, "little"))}
        content = {"bytes": node.content.hex()}
        return content if node.align == 1 else {"struct": [content], "align": node.align}

    def _tensor_map(self, node: TensorMap) -> dict[str, Any]:
        assert isinstance(node.array, Lent)
        array = self._arguments.arrays[node.array.number]
        given = {field.name: getattr(node, field.name) for field in fields(node)[1:]}
        given["shape"] = node.shape or array.shape
        given["type"] = node.element_type(type_of(array.dtype))
        options = {name: np.asarray(value).tolist() for name, value in given.items() if value}
        return {"tensorMap": self._value(node.array), **options}

    def _argument(self, node: Node, position: int, signature: Signature) -> Any:
        number: Number | None = node.number if isinstance(node, Packed) else None
        number = node if isinstance(node, int | float) else number
        if number is None:
            return self._value(node)
        assert isinstance(node, int | float | Packed)
        parameter = signature.parameters[position]
        content = signature.content(parameter, node)
        # A number is written bare only if it means the same after an editor's JSON has turned 2.0 into 2.
        if math.isfinite(number) and abs(number) <= LARGEST_EXACT:
            bare = int(number) if number == int(number) else number
            if signature.means(parameter, bare, content):
                return bare
        return self._value(Packed(content, len(content), What.NUMBER))

    def _changed_variables(self) -> dict[str, Any]:
        device = self._module.device
        initial = {write.allocation: write.content for write in device.initializers()}
        changed: dict[str, Any] = {}
        for variable, allocation in device.variables.items():
            data = allocation.data
            is_named = self._module.program.variables.get(variable.name) is variable
            if is_named and data is not None and (data != initial.get(allocation, 0)).any():
                type = variable.type if variable.type in TYPES else "b8"
                stored = self._stored(f"global{len(changed)}", typed_view(data, type))
                changed[variable.name] = stored | {"type": type}
        return changed

    def save(self, signature: Signature, keys: dict[str, Any], nvcc_flags: list[str]) -> None:
        """`keys` has the kernel and the shape."""
        folder, source = self._path.parent, self._module.path
        is_in_a_file = source is not None and source.is_file()
        program = source if source and is_in_a_file else folder / f"{self._stem}.program.ptx"
        content = {
            "program": relative_path(program, folder),
            "nvccFlags": nvcc_flags if is_in_a_file else [],
            **keys,
            "buffers": self._buffers,
            "globals": self._changed_variables(),
            "args": [self._argument(node, at, signature) for at, node in enumerate(self._arguments.nodes)],
        }
        folder.mkdir(parents=True, exist_ok=True)
        if not is_in_a_file:
            program.write_bytes(self._module.text.encode(errors="replace"))
        for file, array in self._arrays.items():
            save_array(folder / file, array)
        kept = {key: value for key, value in content.items() if value not in (None, [], {})}
        self._path.write_text(render(kept), "utf-8")
