"""A value of Triton's IR as a term: worked out again from the arguments, the block's number and memory.

The compiler keeps no true record of which register has which variable. So only operations with one exact
result are followed, and anything else is not shown.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ptxsim.debug.expressions.terms import (
    Binary,
    Choice,
    Constant,
    Converted,
    InMemory,
    Scalar,
    Special,
    Term,
    Widened,
    element_size,
)
from ptxsim.engine.codegen.context import lane_type
from ptxsim.engine.native.lanes import F32, PRED, S32, U8, U32, U64, Type
from ptxsim.launch.arguments.elements import dtype_of
from ptxsim.sources.triton.ir import IrFunction, Operation, Tensor

Index = tuple[Term, ...]
_MOST_STEPS = 600  # for one element; a term repeats what its operations share
_DEEPEST = 100
_SIGNED = {"addi": "+", "subi": "-", "muli": "*", "divsi": "/", "remsi": "%", "shli": "<<", "shrsi": ">>"}
_SIGNED |= {"andi": "&", "ori": "|", "xori": "^"}
_UNSIGNED = {"divui": "/", "remui": "%", "shrui": ">>"}
_FLOAT = {"addf": "+", "subf": "-", "mulf": "*"}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_EXTREMES = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}
_GRID = {"get_program_id": ("%ctaid", "%clusterid"), "get_num_programs": ("%nctaid", "%nclusterid")}


class Uncertain(Exception):
    pass


class Call(NamedTuple):
    """The operands of a call, and the call that they are part of."""

    arguments: Mapping[Operation, Operation | None]
    outer: "Call | None"


def type_of(operation: Operation) -> Tensor:
    if operation.text in ("true", "false"):
        return Tensor((), "pred", False)
    if not operation.types or not all(one.element for one in operation.types):
        raise Uncertain
    result = operation.types[0 if operation.name in ("tt.addptr", "argument") else -1]
    if operation.name.startswith("arith.cmp"):
        return result._replace(element="pred")
    return operation.types[0]._replace(is_pointer=False) if operation.name == "tt.load" else result


def as_scalar(term: Term, type: Tensor) -> Scalar:
    if type.is_pointer:
        return Scalar(term, "u64", "u8" if type.element == "pred" else type.element)
    return Scalar(term, type.element)


def _constant(text: str, element: str) -> Constant:
    type = lane_type(element)
    if element[0] in "sp":
        return Constant(type, {"true": 1, "false": 0}[text] if text.isalpha() else int(text))
    bits, dtype = f"u{type.bytes}", dtype_of(element)
    with np.errstate(all="ignore"):
        number = (
            np.array(int(text, 16), bits).view(dtype) if "x" in text else np.array(float(text)).astype(dtype)
        )
    return Constant(type, float(number) if type.is_float else int(number.view(bits)))


def _unsigned(term: Term) -> Term:
    return term if term.type == PRED else Converted(term.type.unsigned, term)


def _compared(predicate: str, left: Term, right: Term) -> Term:
    if left.type.is_float and predicate not in ("oeq", "olt", "ole", "ogt", "oge", "une"):
        raise Uncertain
    if predicate[0] == "u" and not left.type.is_float:
        left, right = _unsigned(left), _unsigned(right)
    return Binary(PRED, _RELATIONS[predicate[-2:]], left, right)


def _may_be_fused(term: Term) -> bool:
    """The compiler may add to a product before it is rounded."""
    if isinstance(term, Choice):
        return _may_be_fused(term.if_true) or _may_be_fused(term.if_false)
    if isinstance(term, Converted):
        return _may_be_fused(term.operand)
    return isinstance(term, Binary) and term.operator == "*" and term.type.is_float


def _arithmetic(name: str, operation: Operation, type: Type, operands: list[Term]) -> Term:
    source = operation.types[0].element
    match operands:
        case [left, right] if name in _SIGNED and (type != PRED or _SIGNED[name] in "&|^"):
            return Binary(type, _SIGNED[name], left, right)
        case [left, right] if name in _UNSIGNED and type != PRED:
            return Converted(type, Binary(type.unsigned, _UNSIGNED[name], _unsigned(left), _unsigned(right)))
        case [left, right] if name in _FLOAT and type.is_float and not any(map(_may_be_fused, operands)):
            return Binary(type, _FLOAT[name], left, right)
        case [left, right] if left.type != PRED and (
            name == "cmpi" or (name == "cmpf" and left.type.is_float)
        ):
            return _compared(operation.text.partition(",")[0], left, right)
        case [left, right] if name in _EXTREMES and type != PRED:
            return Choice(type, _compared(_EXTREMES[name], left, right), left, right)
        case [condition, if_true, if_false] if name == "select":
            return Choice(type, condition, if_true, if_false)
        case [one] if name in ("extsi", "trunci") and PRED not in (type, one.type):
            return Converted(type, one)
        case [one] if name == "extui":
            return Converted(type, _unsigned(one))
        case [one] if name == "sitofp" and type.is_float and one.type != PRED:
            return Converted(type, one)
        case [one] if name == "extf" and type.is_float:
            return Converted(type, one if one.type.is_float else Widened(F32, one, source))
        case [Constant(value=number) as one] if name == "truncf" and one.type.is_float:
            return _constant(repr(float(number)), operation.types[-1].element)
    raise Uncertain


class Terms:
    """Makes the term for one element. `is_unchanged` says whether what an address holds stays there."""

    def __init__(
        self,
        functions: Mapping[str, IrFunction],
        arguments: Mapping[Operation, Term],
        is_unchanged: Callable[[Term], bool],
        *,
        has_clusters: bool,
    ) -> None:
        self._functions, self._arguments, self._is_unchanged = functions, arguments, is_unchanged
        self._has_clusters, self._steps = has_clusters, 0

    def element(self, operation: Operation, index: Index) -> Term:
        self._steps = 0
        try:
            return self._term(operation, index, None, 0)
        except (ValueError, LookupError):  # IR of a form that is not known here
            raise Uncertain from None

    def _term(self, operation: Operation | None, index: Index, call: Call | None, depth: int) -> Term:
        self._steps += 1
        if operation is None or self._steps > _MOST_STEPS or depth > _DEEPEST:
            raise Uncertain
        if operation.name == "argument":
            if call is None:
                return self._arguments[operation]
            return self._term(call.arguments[operation], index, call.outer, depth + 1)

        def operands(at: Index = index) -> list[Term]:
            return [self._term(one, at, call, depth + 1) for one in operation.operands]

        result, name = type_of(operation), operation.name.partition(".")[2]
        type = U64 if result.is_pointer else lane_type(result.element)
        match name:
            case "constant":
                return _constant(operation.text.removeprefix("dense<").removesuffix(">"), result.element)
            case "get_program_id" | "get_num_programs":
                return Converted(S32, Special(U32, f"{_GRID[name][self._has_clusters]}.{operation.text}"))
            case "make_range":
                start = int(re.findall(r"start = (-?\d+)", operation.text)[0])
                return Binary(S32, "+", Converted(S32, index[0]), Constant(S32, start))
            case "splat":
                return operands(())[0]
            case "expand_dims":
                axis = int(re.findall(r"axis = (\d+)", operation.text)[0])
                return operands(index[:axis] + index[axis + 1 :])[0]
            case "broadcast":
                sizes = zip(index, operation.types[0].shape, strict=True)
                return operands((*(at if size > 1 else Constant(U64, 0) for at, size in sizes),))[0]
            case "addptr" if operation.types[1].element != "pred":
                pointer, offset = operands()
                distance = Binary(
                    U64, "*", Converted(U64, offset), Constant(U64, element_size(result.element))
                )
                return Binary(U64, "+", pointer, distance)
            case "bitcast" if result.is_pointer:
                return operands()[0]
            case "load":
                return self._loaded(type, *operands())
            case "call":
                return self._returned(operation, index, call, depth)
        return _arithmetic(name, operation, type, operands())

    def _loaded(self, type: Type, address: Term, mask: Term | None = None, other: Term | None = None) -> Term:
        if not self._is_unchanged(address):
            raise Uncertain
        loaded = (
            Binary(PRED, "!=", InMemory(U8, address), Constant(U8, 0))
            if type == PRED
            else InMemory(type, address)
        )
        return Choice(type, mask, loaded, other or Constant(type, 0)) if mask else loaded

    def _returned(self, operation: Operation, index: Index, call: Call | None, depth: int) -> Term:
        callee = self._functions[operation.text[1:].rpartition("(")[0].strip('"')]
        first = next((one for one in callee.operations if one.name.startswith(("tt.return", "cf."))), None)
        if first is None or first.name != "tt.return":
            raise Uncertain
        (result,) = first.operands
        inner = Call(dict(zip(callee.arguments, operation.operands, strict=True)), call)
        return self._term(result, index, inner, depth + 1)
