"""A first launch file for a kernel, from what the kernel does with its parameters."""

import json
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

from ptxsim.analysis.program import Function, Program, Special, Variable
from ptxsim.engine.linking.callgraph import CallGraph
from ptxsim.engine.linking.layout import MOST_SHARED
from ptxsim.launch.elements import is_float
from ptxsim.launch.names import kernels_of, labels
from ptxsim.launch.rendering import relative_path, render
from ptxsim.launch.schema import TYPES
from ptxsim.launch.usage import Field, Usage

_BLOCKS = {1: (256,), 2: (16, 16), 3: (8, 8, 4)}  # by the number of axes
_LENGTH = 1024  # a kernel's only integer is taken for a length
_SIDE = 64  # and several for the sides of a matrix
_AMPLE = 1 << 18  # elements in a buffer whose length no argument gives
_TENSOR_MAP = (128, 64)  # its size and least alignment


def draft_launch_file(
    path: Path, program: Program, kernel: Function, folder: Path, nvcc_flags: Sequence[str] = ()
) -> str:
    """The text of a launch file that will be saved in `folder`, for a kernel of the program at `path`."""
    graph, usage = CallGraph(program, kernel), Usage(kernel)
    parameters = {one: usage.fields(one) for one in kernel.body.parameters if isinstance(one, Variable)}
    specials = _specials(graph.functions)
    block_axes, grid_axes = _axes(specials, "%tid"), _axes(specials, "%ctaid")
    block = _block(kernel, max(block_axes, 1))
    integers = sum(_is_size(field) for fields in parameters.values() for field in fields)
    is_flat = max(block_axes, grid_axes) <= 1 and integers <= 1 and not _multiplies_matrices(graph.functions)
    size = _LENGTH if is_flat else _SIDE
    cluster = kernel.directives.get("reqnctapercluster", (1, 1, 1))
    covered = [-(-size // threads) for threads in (*block, 1, 1)[: min(grid_axes, 2)]]
    grid = [-(-blocks // step) * step for blocks, step in zip((*covered, 1, 1, 1), cluster, strict=False)]
    count = size if is_flat and integers else _AMPLE
    values = _Values(size, max(count, prod(grid) * prod(block)))
    content: dict[str, Any] = {
        "program": relative_path(path, folder),
        **({"nvccFlags": list(nvcc_flags)} if nvcc_flags else {}),
        "kernel": labels([one.name for one in kernels_of(program)])[kernel.name],
        "grid": _trimmed(grid),
        "block": _trimmed(block),
    }
    if "explicitcluster" in kernel.directives and "reqnctapercluster" not in kernel.directives:
        content["cluster"] = [1]
    if any(variable.is_extern and not variable.size for variable in graph.shared_variables):
        static = sum(variable.size + variable.align for variable in graph.shared_variables if variable.size)
        stated = _triton_shared(path, kernel)
        content["sharedBytes"] = max(MOST_SHARED - static, 0) if stated is None else stated
    content["args"] = [
        values.argument(_name(kernel, parameter, position), parameter, fields)
        for position, (parameter, fields) in enumerate(parameters.items())
    ]
    return render(content)


def _specials(functions: list[Function]) -> set[str]:
    operands = (operand for f in functions for one in f.body.instructions for operand in one.operands)
    items = (item for operand in operands for item in getattr(operand, "items", [operand]))
    return {item.name for item in items if isinstance(item, Special)}


def _multiplies_matrices(functions: list[Function]) -> bool:
    return any("mma" in one.opcode.name for function in functions for one in function.body.instructions)


def _axes(specials: set[str], register: str) -> int:
    return max(
        (number for number, axis in enumerate("xyz", 1) if f"{register}.{axis}" in specials), default=0
    )


def _trimmed(extent: Sequence[int]) -> list[int]:
    sizes = list(extent)
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return sizes


def _block(kernel: Function, axes: int) -> tuple[int, ...]:
    if required := kernel.directives.get("reqntid"):
        return required
    most = kernel.directives.get("maxntid")
    if most is None:
        return _BLOCKS[axes]
    if axes == 1 or prod(most[1:]) > 1:
        return most
    # `__launch_bounds__` gives only the product.
    rows = max(rows for rows in range(1, most[0] + 1) if most[0] % rows == 0 and rows * rows <= most[0])
    return most[0] // rows, rows


def _triton_shared(path: Path, kernel: Function) -> int | None:
    """Triton keeps a kernel's metadata beside its PTX."""
    try:
        metadata = json.loads(path.with_suffix(".json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    is_ours = isinstance(metadata, dict) and metadata.get("name") == kernel.name
    shared = metadata.get("shared") if is_ours else None
    return shared if isinstance(shared, int) and shared >= 0 else None


def _name(kernel: Function, parameter: Variable, position: int) -> str:
    is_chosen = parameter.name.isidentifier() and not parameter.name.startswith(f"{kernel.name}_param_")
    return parameter.name if is_chosen else f"arg{position}"


def _is_size(field: Field) -> bool:
    return field.element is None and field.type in ("u32", "s32", "b32", "u64", "s64", "b64")


class _Values:
    def __init__(self, size: int, count: int) -> None:
        self._size, self._count = size, count

    def argument(self, name: str, parameter: Variable, fields: list[Field]) -> Any:
        if (
            parameter.is_array
            and not fields
            and _TENSOR_MAP[0] == parameter.size >= parameter.align >= _TENSOR_MAP[1]
        ):
            tensor = {"name": name, "type": "f32", "shape": [_SIDE, _SIDE], "init": "random"}
            return {"tensorMap": tensor, "box": [16, 16]}
        if parameter.is_array or parameter.size > 8:
            return self._struct(name, parameter, fields)
        return self._value(name, fields[0])

    def _value(self, name: str, field: Field) -> Any:
        if field.element is None:
            return self._size if _is_size(field) else 1.5 if is_float(field.type) else 1
        if not field.is_used:
            return 0
        type = field.element if field.element in TYPES else "b8"
        # Bytes of unknown use get room for the widest elements.
        count = self._count * (8 if type == "b8" else 1)
        return {"name": name, "type": type, "count": count, "init": "random" if field.is_input else "zeros"}

    def _struct(self, name: str, parameter: Variable, fields: list[Field]) -> Any:
        members, end = [], 0
        for field in fields:
            is_whole = end <= field.offset <= parameter.size - field.size and field.offset % field.size == 0
            if not is_whole or field.type not in TYPES or field.size > parameter.align:
                continue
            if field.offset - end >= field.size:
                members.append({"bytes": "00" * (field.offset - end)})
            value = self._value(f"{name}_{len(members)}", field)
            members.append(value if isinstance(value, dict) else {field.type: value})
            end = field.offset + field.size
        if end < parameter.size:
            members.append({"bytes": "00" * (parameter.size - end)})
        return {"struct": members}
