"""Builds the `Body` of one function."""

from functools import cache
from itertools import accumulate
from typing import Protocol

from ptxsim import isa
from ptxsim.checker.model.declarations import TARGET_LISTS, Declaration, declared, integer
from ptxsim.checker.model.module import Symbol
from ptxsim.checker.model.operands import COMPONENTS, Operands, Term
from ptxsim.program import model as program
from ptxsim.program.model import Body, Instruction, Operand, Register, SourceLocation, Variable, Vector
from ptxsim.program.registers import registers_in
from ptxsim.syntax.constants import fold, fold_integer
from ptxsim.syntax.statement import Statement
from ptxsim.syntax.tree import Node

_CHANGES_NAMES = frozenset({"variables", "prototype", "open", "close", *TARGET_LISTS})


class Declarations(Protocol):
    """The module's one object for each thing that a body names."""

    def register(self, symbol: Symbol, name: str) -> Register: ...
    def variable(self, symbol: Symbol, name: str) -> Variable: ...
    def function(self, name: str) -> program.Function: ...
    def debug_string(self, label: str, offset: int, /) -> str | None: ...


class _Unsupported(Exception):
    """Valid PTX that `program` has no way to say."""


class Lowering:
    def __init__(self, linker: Declarations, function: Symbol, last: int) -> None:
        self._linker, self._function, self._unit = linker, function, function.unit
        self._indices = range(function.statement_index, last + 1)
        is_instruction = (self._unit.statements[index].shape.kind == "instruction" for index in self._indices)
        self._instructions_before = list(accumulate(is_instruction))
        self._registers: dict[Register, None] = {}
        self._named: dict[tuple[str, str], Operand | Variable] = {}
        self._locations: dict[tuple[int, ...], SourceLocation] = {}
        # The statement in hand.
        self._index = 0
        self._tokens: list[str] = []

    def body(self) -> Body:
        unit, function = self._unit, self._function
        _, results, parameters = declared(unit.statements[function.statement_index])
        inputs = [storage for one in parameters for storage in self._storage(one)]
        outputs = [storage for one in results for storage in self._storage(one)]
        symbols = unit.outline.symbols if len(self._indices) > 1 else []
        variables = [
            self._linker.variable(symbol, name)
            for symbol in symbols
            if symbol.kind.category == "variable" and not symbol.kind.role
            for name in symbol.names
        ]
        labels = [self._label(symbol) for symbol in symbols if symbol.kind.category == "label"]
        instructions, source, forms = [], None, unit.forms
        for index in self._indices:
            self._index, statement = index, unit.statements[index]
            kind = statement.shape.kind
            if kind in _CHANGES_NAMES or (kind == "label" and unit.reused_labels):
                self._named.clear()
            elif kind == "loc":
                source = self._location(statement)
            elif operands := forms[self._index].operands:
                self._tokens = statement.tokens
                instructions.append(self._instruction(operands, source))
        return Body(inputs, outputs, variables, list(self._registers), instructions, labels)

    def _storage(self, one: Declaration) -> list[Variable | Register]:
        """For a parameter or a result."""
        symbol = Symbol(one.name, one.kind, self._unit, self._function.rank, one.token, one.size, one)
        if symbol.kind.category == "variable":
            return [self._linker.variable(symbol, name) for name in symbol.names]
        return [register for name in symbol.names for register in self._components(symbol, name)]

    def _components(self, symbol: Symbol, name: str) -> list[Register]:
        lanes = symbol.kind.lanes
        names = [name] if lanes == 1 else [f"{name}.{lane}" for lane in "xyzw"[:lanes]]
        registers = [self._linker.register(symbol, name) for name in names]
        self._registers.update(dict.fromkeys(registers))
        return registers

    def _label(self, symbol: Symbol) -> program.Label:
        position = symbol.statement_index - self._indices.start
        return program.Label(symbol.name, self._instructions_before[position])

    def _location(self, statement: Statement) -> SourceLocation:
        tree, tokens = statement.shape.tree, statement.tokens
        assert tree
        positions = tree.find_all("position")
        here, *caller = (tuple(integer(tokens, at) for at in node.leaves) for node in positions)
        function = inlined_at = None
        if caller and (label := tree.find("datum")):
            offset = integer(tokens, label.stop - 1) if len(label.leaves) > 1 else 0
            function = self._linker.debug_string(tokens[label.first], offset)
            # The call site may itself be inlined, as the last `.loc` for that place has said.
            file, line, column = caller[0]
            inlined_at = self._locations.get(caller[0]) or SourceLocation(file, line, column)
        location = self._locations[here] = SourceLocation(here[0], here[1], here[2], function, inlined_at)
        return location

    def _instruction(self, operands: Operands, source: SourceLocation | None) -> Instruction:
        """`operands` is shared by statements of one shape, so names and numbers come from `_tokens`."""
        match, decoded = operands.match, operands.decoded
        opcode = _opcode(decoded, match.variant.effects if match and match.variant else decoded.effects)
        guard, lowered = None, tuple[Operand, ...]()
        try:
            guard = self._guard(operands.guard) if operands.guard else None
            lowered = tuple(map(self._operand, operands.terms))
        except _Unsupported as what:
            match, opcode = None, program.Opcode("", (), (), f"`{opcode.text}` with {what}")
        writes = [
            register
            for operand, expected in zip(lowered, match.operands if match else (), strict=False)
            if expected.writes
            for register, _ in registers_in(operand, None)
        ]
        types = match.operand_types if match and match.operands else (None,) * len(lowered)
        if opcode.effects.calls:
            lowered = _call_operands(lowered)
            types = (None,) * len(lowered)
        is_negated = guard is not None and self._tokens[1] == "!"
        line = self._unit.line_of(self._index)
        column, end_line = self._unit.module.source.extent(self._unit.statements[self._index], line - 1)
        column, end_line = column + 1, end_line + 1
        return Instruction(
            opcode, lowered, types, tuple(writes), guard, is_negated, line, column, end_line, source
        )

    def _guard(self, node: Node) -> Register:
        predicate = self._name(node.stop - 1)
        if not isinstance(predicate, Register):
            raise _Unsupported("a special register as a guard")
        return predicate

    def _operand(self, term: Term) -> Operand:
        node = term.node
        match term.argument.kind:
            case isa.Kind.ADDRESS:
                return self._address(*map(self._operand, term.items))
            case isa.Kind.PAIR:
                return program.Pair(*map(self._operand, term.items))
            case isa.Kind.VECTOR | isa.Kind.LIST if term.name is None:
                return Vector(tuple(map(self._operand, term.items)))
            case isa.Kind.SINK:
                return program.Sink()
        if term.name is None:
            constant = fold(node, self._tokens)
            return program.Immediate(constant.value, constant.float_bits)
        base = self._name(term.name, term.selector)
        if isinstance(base, Variable | Register) and node.rule in ("offset", "element"):
            scale = self._unit.kinds_at(self._index)[base.name].element_size if node.rule == "element" else 1
            if not term.items:
                return program.Offset(base, fold_integer(node.children[0], self._tokens) * scale)
            match self._operand(term.items[0]):
                case Register() | program.Special() as index:
                    return program.Offset(base, 0, program.Index(index, scale))
                case program.Offset(Register() as index, further):
                    return program.Offset(base, further * scale, program.Index(index, scale))
            raise _Unsupported("this kind of index")
        if isinstance(base, Variable):
            return program.Offset(base, 0)
        if isinstance(base, Register) and (term.argument.sign or term.argument.selector):
            return program.Modified(base, bool(term.argument.sign), term.argument.selector)
        if node.rule != "name":
            raise _Unsupported(f"the operand `{''.join(self._tokens[node.first : node.stop])}`")
        return base

    def _address(self, base: Operand, *extra: Operand) -> program.Address:
        match base:
            case program.Offset():
                return program.Address(base.base, base.offset, extra, base.index)
            case program.Immediate():
                return program.Address(None, int(base.value), extra)
            case Register():
                return program.Address(base, 0, extra)
        raise _Unsupported("this kind of address")

    def _name(self, token: int, selector: str = "") -> Operand | Variable:
        key = (self._tokens[token], selector)
        if key not in self._named:
            self._named[key] = self._look_up(*key)
        return self._named[key]

    def _look_up(self, name: str, selector: str) -> Operand | Variable:
        symbol = self._unit.lookup(name, self._index)
        if symbol is None:
            if special := isa.special(f"{name}.{selector}" if selector else name):
                if special.argument.items:
                    return Vector(tuple(program.Special(f"{name}.{lane}") for lane in "xyzw"))
                axis = f".{'xyzw'[COMPONENTS[selector]]}" if selector in COMPONENTS else ""
                return program.Special(name + axis)
            if name.startswith("_optix_"):
                return self._linker.function(name)
            return program.Special(f"{name}.{selector}" if selector else name)
        match symbol.kind.category:
            case "register":
                registers = self._components(symbol, symbol.spelling(name))
                if len(registers) == 1:
                    return registers[0]
                if COMPONENTS.get(selector, 0) >= len(registers):
                    raise _Unsupported(f"`.{selector}` of a vector of {len(registers)}")
                return registers[COMPONENTS[selector]] if selector else Vector(tuple(registers))
            case "variable":
                return self._linker.variable(symbol, symbol.spelling(name))
            case "label":
                return self._label(symbol)
            case "targets":
                return self._targets(symbol)
        return self._linker.function(name)

    def _targets(self, symbol: Symbol) -> program.Targets:
        found = filter(None, self._unit.listed_targets(symbol))
        function = self._linker.function
        items = (self._label(one) if one.kind.category == "label" else function(one.name) for one in found)
        return program.Targets(tuple(items))


@cache
def _opcode(decoded: isa.Decoded, effects: isa.Effects) -> program.Opcode:
    name = decoded.name or decoded.text.partition(".")[0]
    return program.Opcode(name, decoded.modifiers, decoded.types, decoded.text, effects)


def _call_operands(operands: tuple[Operand, ...]) -> tuple[Operand, ...]:
    """Results, callee, arguments and any targets, with the lists that were left out filled in."""
    whole = list(operands)
    for position in (0, 2):
        if position >= len(whole) or not isinstance(whole[position], Vector):
            whole.insert(position, Vector(()))
    return tuple(whole)
