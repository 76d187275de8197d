"""There is more data than the GPU has room for.

| Space | Limit |
| --- | --- |
| `.const`, in the file | 64 KiB |
| `.shared`, in a kernel and all that it calls | 48 KiB; on an `a` target 227 KiB, or 99 KiB from sm_120a |
| `.param`, of a kernel | 32,764 bytes; 4,352 before PTX 8.1 and sm_70 |

More shared memory can be given at the launch, to an `.extern .shared` array.
"""

from collections.abc import Iterable, Iterator

from ptxsim import isa
from ptxsim.checker.model.declarations import declared
from ptxsim.checker.model.kinds import Kind
from ptxsim.checker.model.module import ParsedModule, Symbol, is_definition, span_of
from ptxsim.checker.rule import Complaints, Mistake, Review, Rule
from ptxsim.checker.rules.gates import needs

rule = Rule("size-limit", "error", __doc__, example=".shared .f32 tile[128][128];")

_KIB = 1024
_CONSTANT_LIMIT = 64 * _KIB
_PARAMETER_LIMIT, _OLD_PARAMETER_LIMIT = 32_764, 4352


@rule.on("definition")
def check_parameters(review: Review) -> Complaints:
    (function,), _, _ = declared(review.statement)
    size = _packed(function.kind.parameters) if function.kind.category == "kernel" else 0
    if size > _PARAMETER_LIMIT:
        message = f"the parameters take {size:,} bytes, and the limit is {_PARAMETER_LIMIT:,}"
        yield function.token, message
    elif size > _OLD_PARAMETER_LIMIT:
        feature = f"having over {_OLD_PARAMETER_LIMIT:,} bytes of parameters"
        yield from needs(review, function.token, "8.1/sm_70", feature)


@rule.on_names
def check_constants(module: ParsedModule) -> Iterator[Mistake]:
    declarations = (symbol for unit in module.units for symbol in unit.outline.storage)
    constants = [symbol for symbol in declarations if symbol.kind.space == "const" and is_definition(symbol)]
    # Early PTX had eleven banks.
    if (size := _total(constants)) > _CONSTANT_LIMIT and not module.header.predates(2, 2):
        message = f"the file has {size:,} bytes of `.const` data, and the limit is {_CONSTANT_LIMIT:,}"
        yield rule.at(span_of(max(constants, key=lambda symbol: symbol.kind.size)), message)


@rule.on_names
def check_shared(module: ParsedModule) -> Iterator[Mistake]:
    limit = _shared_limit(module.header.target)
    stored = (symbol for unit in module.units for symbol in unit.outline.storage)
    if _total(symbol for symbol in stored if symbol.kind.space == "shared") <= limit:
        return
    for kernel in module.kernels:
        variables = _shared_variables(kernel)
        if (size := _total(variables)) > limit:
            message = f"this kernel has {size:,} bytes of `.shared` data, and the limit is {limit:,}"
            related = [(span_of(symbol), f"{_total([symbol]):,} bytes") for symbol in variables[:20]]
            yield rule.at(span_of(kernel), message, related=related)


def _shared_variables(kernel: Symbol) -> list[Symbol]:
    """Those of fixed size that the kernel or any function that it reaches declares or names."""
    units, named = kernel.unit.module.reached([kernel])
    own = [one for unit in units for one in unit.outline.storage if unit.outline.scopes[one.rank].parent]
    return [symbol for symbol in own + named if symbol.kind.space == "shared" and is_definition(symbol)]


def _shared_limit(target: isa.Target | None) -> int:
    if target and target.suffix != "a":
        return 48 * _KIB
    return 99 * _KIB if target and target.number >= 120 else 227 * _KIB


def _total(symbols: Iterable[Symbol]) -> int:
    """Without padding, since ptxas may order them as it likes."""
    return sum(symbol.kind.size * (symbol.size or 1) for symbol in symbols)


def _packed(kinds: Iterable[Kind]) -> int:
    size = 0
    for kind in kinds:
        size += -size % max(kind.align, 1) + kind.size
    return size
