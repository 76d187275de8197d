"""The content of a launch file for a kernel, from what it does with its parameters and a guess at sizes."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from ptxsim.engine.linking.layout import MOST_SHARED
from ptxsim.engine.tensormap import SWIZZLES
from ptxsim.launch.arguments.elements import is_float
from ptxsim.launch.files import triton
from ptxsim.launch.files.rendering import relative_path
from ptxsim.launch.files.schema import TYPES
from ptxsim.launch.names import kernels_of, labels
from ptxsim.program.callgraph import CallGraph
from ptxsim.program.model import Function, Program, Special, Variable
from ptxsim.program.usage import Field, Usage

# By the number of axes, the likeliest first.
_BLOCKS: dict[int, list[tuple[int, ...]]] = {
    1: [(256,), (128,), (64,), (32,), (512,), (1024,)],
    2: [(16, 16), (8, 8), (32, 32), (32, 8), (32, 4), (256,), (4, 4)],
    3: [(8, 8, 4), (32, 4, 2), (256,), (4, 4, 4), (8, 8, 8)],
}
_LENGTH = 1024  # a kernel's only integer is taken for a length
_SIDE = 64  # and several for the sides of a matrix
_AMPLE = 1 << 18  # elements in a buffer whose length no argument gives
_MOST_IN_ALL = 1 << 26  # elements in all buffers together
_TENSOR_MAP = (128, 64)  # its size and least alignment


class Guess(NamedTuple):
    block: tuple[int, ...]
    size: int  # of each integer argument
    elements: int  # in each buffer
    is_one_block: bool = False
    has_small_values: bool = False  # in buffers of integers, which may be indices
    has_more_pointers: bool = False  # every 64-bit integer is one
    has_unit_strides: bool = False

    @property
    def threads(self) -> int:
        return prod(self.block)


class Drafter:
    """For a kernel of the program at `path`, and a launch file in `folder`."""

    def __init__(
        self, path: Path, program: Program, kernel: Function, folder: Path, nvcc_flags: Sequence[str]
    ) -> None:
        self._kernel, self._graph = kernel, CallGraph(program, kernel)
        self._metadata = triton.metadata_of(path, kernel.name)
        self._heading = {
            "program": relative_path(path, folder),
            **({"nvccFlags": list(nvcc_flags)} if nvcc_flags else {}),
            "kernel": labels([one.name for one in kernels_of(program)])[kernel.name],
        }
        specials, factor = _specials(self._graph.functions), _factor_type(self._graph.functions)
        self._parameters = _parameters(kernel, triton.parameters_of(path, kernel.name), factor)
        block_axes, self._grid_axes = _axes(specials, "%tid"), _axes(specials, "%ctaid")
        if block_axes == 3:  # as in any library's rank of a thread, so the grid tells more
            block_axes = max(self._grid_axes, 1)
        self.blocks = _blocks(kernel, block_axes, by_warps=bool(factor))
        integers = sum(_is_size(field) for parameter in self._parameters for field in parameter.fields)
        is_flat = max(block_axes, self._grid_axes) <= 1 and integers <= 1 and not factor
        size = _LENGTH if is_flat else _SIDE
        self.guess = Guess(self.blocks[0], size, size if is_flat and integers else _AMPLE)

    def content(self, guess: Guess) -> dict[str, Any]:
        directives, shared = self._kernel.directives, self._graph.shared_variables
        cluster = directives.get("reqnctapercluster", (1, 1, 1))
        axes = 0 if guess.is_one_block else min(self._grid_axes, 2)
        # A block that is one row of threads is taken to work on a square tile.
        covered = [-(-guess.size // threads) for threads in (_trimmed(guess.block) * 2)[:axes]]
        grid = [-(-blocks // step) * step for blocks, step in zip((*covered, 1, 1, 1), cluster, strict=False)]
        content: dict[str, Any] = {**self._heading, "grid": _trimmed(grid), "block": _trimmed(guess.block)}
        if "explicitcluster" in directives and "reqnctapercluster" not in directives:
            content["cluster"] = [1]
        if any(variable.is_extern and not variable.size for variable in shared):
            static = sum(variable.size + variable.align for variable in shared if variable.size)
            stated = self._metadata.shared
            content["sharedBytes"] = max(MOST_SHARED - static, 0) if stated is None else stated
        buffers = sum(field.element is not None for one in self._parameters for field in one.fields)
        elements = min(guess.elements, _MOST_IN_ALL // max(buffers, 1))
        guess = guess._replace(elements=max(elements, prod(grid) * guess.threads))
        values = _Values(guess, self._metadata.tensordesc_meta or [])
        ones = _innermost_strides([one.name for one in self._parameters]) if guess.has_unit_strides else ()
        return content | {
            "args": [1 if one.name in ones else values.argument(one) for one in self._parameters]
        }


class _Parameter(NamedTuple):
    name: str
    variable: Variable
    fields: list[Field]
    element: str  # of a tensor that it may describe


def _parameters(kernel: Function, declared: list[triton.Declared], factor: str | None) -> list[_Parameter]:
    """An input that is only copied about is taken for a factor of the kernel's matrix products."""
    usage, parameters = Usage(kernel), []
    for position, variable in enumerate(p for p in kernel.body.parameters if isinstance(p, Variable)):
        name, element = declared[position] if position < len(declared) else (variable.name, "")
        if not name.isidentifier() or name.startswith(f"{kernel.name}_param_"):
            name = f"arg{position}"
        fields = usage.fields(variable)
        for number, field in enumerate(fields):
            if element in TYPES and field.size == 8:
                fields[number] = field._replace(element=element, is_used=True)
            elif factor and field.is_input and field.element in ("b8", "b16", "u16", "b32"):
                fields[number] = field._replace(element=factor)
        parameters.append(_Parameter(name, variable, fields, element or factor or "f32"))
    return parameters


def _innermost_strides(names: list[str]) -> set[str]:
    """`stride_ak` after `stride_am`: by custom, a tensor's strides differ in their last letter."""
    tensors = ([*alike] for stem, alike in groupby(names, lambda name: name[:-1]) if "stride" in stem)
    return {strides[-1] for strides in tensors if len(strides) > 1}


def _specials(functions: list[Function]) -> set[str]:
    operands = (operand for f in functions for one in f.body.instructions for operand in one.operands)
    items = (item for operand in operands for item in getattr(operand, "items", [operand]))
    return {item.name for item in items if isinstance(item, Special)}


def _factor_type(functions: list[Function]) -> str | None:
    """Of the first matrix product. One that names only its accumulators' types is of halves."""
    for code in (one.opcode for function in functions for one in function.body.instructions):
        if code.name.startswith(("mma", "wmma.mma", "wgmma.mma")):
            type = code.types[1] if len(code.types) > 2 else "f16"
            return "f32" if type == "tf32" else type if type in TYPES else "b8"
    return None


def _axes(specials: set[str], register: str) -> int:
    return max(
        (number for number, axis in enumerate("xyz", 1) if f"{register}.{axis}" in specials), default=0
    )


def _trimmed(extent: Sequence[int]) -> list[int]:
    sizes = list(extent)
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return sizes


def _blocks(kernel: Function, axes: int, *, by_warps: bool) -> list[tuple[int, ...]]:
    """The shapes that the kernel may be meant for, the likeliest first."""
    if required := kernel.directives.get("reqntid"):
        return [required]
    most = kernel.directives.get("maxntid")
    usual = sorted(_BLOCKS[max(axes, 1)], key=lambda block: by_warps and block[0] % 32 != 0)
    if most is None:
        # Warps that cannot tell themselves apart would all do the same.
        return usual if axes else [(32,), *usual]
    if axes > 1 and prod(most[1:]) == 1:
        # `__launch_bounds__` gives only the product.
        rows = max(n for n in range(1, most[0] + 1) if most[0] % n == 0 and n * n <= most[0])
        most = most[0] // rows, rows
    return [most, *(block for block in usual if prod(block) <= prod(most))]


def _is_size(field: Field) -> bool:
    return field.element is None and field.type in ("u32", "s32", "b32", "u64", "s64", "b64")


class _Values:
    def __init__(self, guess: Guess, descriptors: list[triton.Descriptor]) -> None:
        self._guess, self._descriptors = guess, iter(descriptors)

    def argument(self, parameter: _Parameter) -> Any:
        name, variable, fields, element = parameter
        if (
            variable.is_array
            and not fields
            and _TENSOR_MAP[0] == variable.size >= variable.align >= _TENSOR_MAP[1]
        ):
            return self._tensor_map(name, element)
        if variable.is_array or variable.size > 8:
            return self._struct(name, variable, fields)
        return self._value(name, fields[0])

    def _tensor_map(self, name: str, type: str) -> Any:
        described = next(self._descriptors, triton.Descriptor([16, 16], 0))
        shape = [2] * (len(described.block_size) - 2) + [self._guess.size] * min(len(described.block_size), 2)
        tensor = {"name": name, "type": type, "shape": shape, "init": "random"}
        swizzle = {"swizzle": SWIZZLES[described.swizzle]} if 0 < described.swizzle < len(SWIZZLES) else {}
        return {"tensorMap": tensor, "box": described.block_size, **swizzle}

    def _value(self, name: str, field: Field) -> Any:
        if self._guess.has_more_pointers and field.element is None and field.type in ("u64", "b64"):
            field = field._replace(element="b8", is_used=True)
        if field.element is None:
            return self._guess.size if _is_size(field) else 0.5 if is_float(field.type) else 1
        if not field.is_used:
            return 0
        type = field.element if field.element in TYPES else "b8"
        # Bytes of unknown use get room for the widest elements.
        buffer = {"name": name, "type": type, "count": self._guess.elements * (8 if type == "b8" else 1)}
        if field.is_input and self._guess.has_small_values and not is_float(type):
            return buffer | {"init": "random", "range": [0, 2]}
        return buffer | {"init": "random" if field.is_input else "zeros"}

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
