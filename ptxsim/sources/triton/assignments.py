"""Which statement of a kernel's Python gave each variable the value that it has at a line."""

import ast
from collections import Counter
from collections.abc import Iterator

from ptxsim.sources.triton.ir import IrFunction, Operation

# Built-in functions that give one tensor, which their last operation makes. Others give tuples or objects.
_PLAIN_CALLS = {
    *("program_id", "num_programs", "arange", "full", "load", "where", "to", "cast", "cdiv"),
    *("min", "max", "minimum", "maximum", "multiple_of", "max_contiguous", "expand_dims", "broadcast_to"),
}
_PLAIN = ast.BinOp | ast.UnaryOp | ast.Compare | ast.BoolOp | ast.Constant | ast.Name
Block = list[ast.stmt]
Values = dict[str, Operation | None]


def _spans(first: ast.stmt, last: ast.stmt, line: int) -> bool:
    return first.lineno <= line <= (last.end_lineno or last.lineno)


def _assigned(node: ast.AST) -> Iterator[str]:
    names = (one for one in ast.walk(node) if isinstance(one, ast.Name) and isinstance(one.ctx, ast.Store))
    return (one.id for one in sorted(names, key=lambda one: one.lineno))


def _is_plain(value: ast.expr, last: Operation) -> bool:
    """Whether the last operation of an expression is its value."""
    if isinstance(value, ast.Call):
        return last.name == "tt.call" or ast.unparse(value.func).rpartition(".")[2] in _PLAIN_CALLS
    return last.name == "tt.expand_dims" if isinstance(value, ast.Subscript) else isinstance(value, _PLAIN)


class Assignments:
    def __init__(self, python: str, line: int, function: IrFunction) -> None:
        """`line` is any of the kernel's. Raises SyntaxError or ValueError if no function is there."""
        around = (one for one in ast.walk(ast.parse(python)) if isinstance(one, ast.FunctionDef))
        around = (one for one in around if _spans(one, one, line))
        self._definition, self._function = max(around, key=lambda one: one.lineno), function
        self._starts = Counter(one.lineno for one in ast.walk(self._definition) if isinstance(one, ast.stmt))

    def at(self, line: int) -> Values:
        """In front of a line. None for a variable whose value depends on the way there."""
        arguments = self._function.arguments
        values: Values = {one.variables[0]: one for one in arguments}
        if not _spans(self._definition, self._definition, line):  # code of no line may be anywhere
            values |= dict.fromkeys(values.keys() & {*_assigned(self._definition)})
        else:
            self._follow(self._definition.body, line, values, is_unrolled=False)
        return {name: value for name, value in values.items() if name.isidentifier()}

    def _follow(self, block: Block, line: int, values: Values, *, is_unrolled: bool) -> None:
        for statement in block:
            if line < statement.lineno:
                return
            if not _spans(statement, statement, line):
                known = {} if is_unrolled else self._values_of(statement, values)
                values |= dict.fromkeys(_assigned(statement)) | known
                continue
            if isinstance(statement, ast.For | ast.While):
                values |= dict.fromkeys(_assigned(statement))
                is_unrolled |= isinstance(statement, ast.For) and "static_range" in ast.unparse(
                    statement.iter
                )
            for inner in (getattr(statement, part, []) for part in ("body", "orelse")):
                if inner and _spans(inner[0], inner[-1], line):
                    self._follow(inner, line, values, is_unrolled=is_unrolled)

    def _values_of(self, statement: ast.stmt, before: Values) -> Values:
        operations = self._function.operations
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Name(id=other)) if other in before:
                return {name: before[other]}
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AugAssign(target=ast.Name(id=name)):
                own = [one for one in operations if _spans(statement, statement, one.line)]
                if own and name in own[-1].variables and self._starts[statement.lineno] == 1:
                    is_plain = isinstance(statement, ast.AugAssign) or _is_plain(statement.value, own[-1])
                    return {name: own[-1] if is_plain else None}
            case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=parts)):
                # These operations have no name, but each starts where its expression does.
                last_at = {(one.line, one.column - 1): one for one in operations}
                lasts = (last_at.get((part.lineno, part.col_offset)) for part in parts)
                return {
                    target.id: last
                    for target, part, last in zip(targets, parts, lasts, strict=False)
                    if isinstance(target, ast.Name)
                    and last
                    and len(targets) == len(parts)
                    and _is_plain(part, last)
                }
        return {}
