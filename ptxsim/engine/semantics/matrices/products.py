"""One A of 16 rows, times tiles of B of 8 columns each. The work is done in vectors over the rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from operator import add
from typing import NamedTuple

from ptxsim.engine.native import flow, lanes
from ptxsim.engine.native.flow import count_to
from ptxsim.engine.native.lanes import F32, F64, S32, U16, U32, U64, WARP, Type, Value, where
from ptxsim.engine.native.numeric import truncate_small, with_fixed_nans
from ptxsim.engine.native.routines import Routine, routine
from ptxsim.engine.semantics.matrices import fragments
from ptxsim.engine.semantics.matrices.alignment import ABSENT, Dot, Panel, add_products, place_in_column
from ptxsim.engine.semantics.matrices.fragments import HEIGHT, LINES, QUAD, per_word, word_of
from ptxsim.engine.semantics.numerics.formats import FORMATS, HALF, narrow, widen
from ptxsim.engine.semantics.numerics.rounding import multiply_add
from ptxsim.isa import TYPE_BITS

OPTIONS = ("satfinite", "and", "xor", "rn", "rz", "rm", "rp")


class Product(NamedTuple):
    k: int
    sum: str  # the types of the matrices
    a: str
    b: str
    option: str = ""
    selector: int | None = None  # for a sparse A, whose metadata follows it as one more register
    is_negated: bool = False
    second_pass: int = 0  # the products whose k has this bit are added afterwards, and rounded again

    @property
    def word(self) -> Type:
        return word_of(self.a)

    @property
    def words(self) -> int:
        """In a column of B."""
        return self.k // per_word(self.a)

    @property
    def b_registers(self) -> int:
        return self.words // QUAD

    @property
    def a_registers(self) -> int:
        return self.b_registers * (2 if self.selector is None else 1)

    @property
    def sum_registers(self) -> int:
        """For one tile."""
        return 2 if self.sum == "f16" else 4


def _columns_of_a(product: Product, address: Value) -> Iterator[tuple[Value, Value | None]]:
    """Each word of the dense A as a vector over the rows, and which of its bits a sparse A has given."""
    registers = fragments.loaded(address, product.word, product.a_registers)
    bits = TYPE_BITS[product.a]
    if product.is_negated:
        registers = [register ^ sum(1 << end - 1 for end in range(bits, 33, bits)) for register in registers]
    pairs = zip(registers[::2], registers[1::2], strict=True)
    words = [word for pair in pairs for word in fragments.to_columns(*pair)]
    if product.selector is None:
        yield from ((word, None) for word in words)
        return
    metadata = flow.load(address + product.a_registers * WARP * 4, U32, WARP)
    all_places = fragments.sparse_places(metadata, product.selector, len(words), bits)
    for word, places in zip(words, all_places, strict=True):
        yield from zip(*(fragments.expanded(kept, places, bits) for kept in (word, U32(-1))), strict=True)


def _stacked(columns: Sequence[Value]) -> Value:
    size = HEIGHT * columns[0].type.bytes
    address = flow.scratch(len(columns) * size)
    for index, column in enumerate(columns):
        flow.store(address + index * size, column)
    return address


# Each of these decodes A. It returns what adds A times the tile of B at an address to the columns of sums.
Update = Callable[[Value, Value], None]


def _narrow_floats(product: Product, words: Value, present: Value | None) -> Update:
    storage, packed, bit = FORMATS[product.a].storage, per_word(product.a), product.second_pass
    kept_bits = 13 if storage.bits == 8 and not bit else 25
    passes = [Dot(product.k, packed, kept_bits, product.sum, bit, half) for half in sorted({0, bit})]
    a, b = Panel.new(product.k * HEIGHT), Panel.new(product.k * LINES)

    def decode(panel: Panel, bits: Value, type_name: str) -> None:
        format = FORMATS[type_name]
        if storage.bits == 8 and bit:  # which changes the exponent of a subnormal
            bits, format = narrow(widen(bits, format), HALF), HALF
        panel.write(bits, format)

    with count_to(U64(product.words)) as index:
        word = flow.load(words + index * HEIGHT * 4, U32, HEIGHT)
        for position, bits in enumerate(lanes.split(word, storage)):
            panel = a.at((index * packed + position) * HEIGHT)
            decode(panel, bits, product.a)
            if present is not None:
                given = lanes.split(flow.load(present + index * HEIGHT * 4, U32, HEIGHT), storage)[position]
                flow.store(panel.exponents, where(given == 0, ABSENT, panel.read(HEIGHT)[1]))

    def update(tile: Value, sums: Value) -> None:
        with count_to(U64(product.k * LINES // WARP)) as index:
            bits = flow.load(tile + index * WARP * storage.bytes, storage, WARP)
            decode(b.at(index * WARP), bits, product.b)
        for dot in passes:
            add_products(dot, a, b, sums)

    return update


def _add_integers(product: Product, sums: Value, total: Value) -> None:
    old = flow.load(sums, S32, HEIGHT)
    new = lanes.intrinsic("sadd.sat", old, total) if product.option == "satfinite" else old + total
    flow.store(sums, new)


def _small_integers(product: Product, words: Value) -> Update:
    """No sum of such products needs more than 24 bits, so f32 is exact, and is the quickest."""
    packed, bits = per_word(product.a), TYPE_BITS[product.a]
    a, b = flow.scratch(4 * product.k * HEIGHT), flow.scratch(4 * product.k * LINES)

    def decode(target: Value, source: Value, count: int, width: int, type_name: str) -> None:
        with count_to(U64(count)) as index:
            word = flow.load(source + index * width * 4, S32 if type_name[0] == "s" else U32, width)
            for position in range(packed):
                element = word << 32 - (position + 1) * bits >> 32 - bits
                flow.store(target + (index * packed + position) * width * 4, F32(element.view(S32)))

    def update(tile: Value, sums: Value) -> None:
        decode(b, tile, product.b_registers, WARP, product.b)
        with count_to(U64(LINES)) as column:
            totals = [F32(-0.0)] * QUAD  # several, so that no addition waits for the one before
            for k in range(product.k):
                register, word = divmod(k // packed, QUAD)
                place = (register * packed + k % packed) * WARP + column * QUAD + word
                totals[word] += flow.load(a + k * HEIGHT * 4, F32, HEIGHT) * flow.load(b + place * 4, F32)
            _add_integers(product, sums + column * HEIGHT * 4, truncate_small(reduce(add, totals), S32))

    decode(a, words, product.words, HEIGHT, product.a)
    return update


def _whole_words(product: Product, words: Value) -> Update:
    """Single bits, and doubles, which are fused multiply-adds in the order of k."""
    word, size = product.word, HEIGHT * product.word.bytes

    def update(tile: Value, sums: Value) -> None:
        with count_to(U64(product.words)) as index, count_to(U64(LINES)) as column:
            left, at_sums = flow.load(words + index * size, word, HEIGHT), sums + column * size
            right = flow.load(tile + (column * QUAD + place_in_column(index, 1)) * word.bytes, word)
            if product.a == "b1":
                matches = left & right if product.option == "and" else left ^ right
                _add_integers(product, at_sums, matches.count_ones())
            else:
                inputs = left.view(F64), right.view(F64).spread(HEIGHT), flow.load(at_sums, F64, HEIGHT)
                # Directed rounding takes 32 lanes.
                doubled = (lanes.concatenate([value, value]) for value in inputs)
                sums_after = multiply_add(product.option or "rn", *doubled).pick(range(HEIGHT))
                flow.store(at_sums, with_fixed_nans(sums_after, *inputs))

    return update


def _columns_of_sums(product: Product, address: Value) -> list[Value]:
    registers = fragments.loaded(address, product.word, product.sum_registers)
    if product.sum == "f16":
        return [U32(half) for word in fragments.to_columns(*registers) for half in lanes.split(word, U16)]
    evens, odds = (fragments.to_columns(*registers[parity::2]) for parity in (0, 1))
    return [column for pair in zip(evens, odds, strict=True) for column in pair]


def _registers_of_sums(type_name: str, columns: list[Value]) -> list[Value]:
    if type_name == "f16":
        words = [columns[even] | columns[even + 1] << 16 for even in range(0, LINES, 2)]
        return fragments.from_columns(words)
    evens, odds = (fragments.from_columns(columns[parity::2]) for parity in (0, 1))
    return [evens[0], odds[0], evens[1], odds[1]]


@cache
def multiply(product: Product) -> Routine:
    """(a, b, c, d, tiles): the addresses of fragments, of which all but A have one part for each tile."""
    word, row, is_sparse = product.word, WARP * product.word.bytes, product.selector is not None

    @routine(U64, U64, U64, U64, U64, variant=product)
    def run(a: Value, b: Value, c: Value, d: Value, tiles: Value) -> None:
        words, given = zip(*_columns_of_a(product, a), strict=True)
        if product.a in FORMATS:
            update = _narrow_floats(product, _stacked(words), _stacked(given) if is_sparse else None)
        elif product.a in ("f64", "b1"):
            update = _whole_words(product, _stacked(words))
        else:
            update = _small_integers(product, _stacked(words))
        with count_to(tiles) as tile:
            sums = _stacked(_columns_of_sums(product, c + tile * product.sum_registers * row))
            update(b + tile * product.b_registers * row, sums)
            columns = [flow.load(sums + at * HEIGHT * word.bytes, word, HEIGHT) for at in range(LINES)]
            for index, register in enumerate(_registers_of_sums(product.sum, columns)):
                flow.store(d + (tile * product.sum_registers + index) * row, register)

    return run


def multiplied(product: Product, a: list[Value], b: list[Value], c: list[Value]) -> list[Value]:
    """The registers of D. An A of 8 rows is doubled, and half of the result dropped."""
    is_low = len(a) < product.a_registers
    if is_low:
        a, c = [register for register in a for _ in range(2)], c * 2
    tiles = len(b) // product.b_registers
    count = tiles * product.sum_registers
    d = flow.scratch(count * WARP * product.word.bytes)
    multiply(product)(fragments.stored(a), fragments.stored(b), fragments.stored(c), d, tiles)
    return fragments.loaded(d, product.word, count // (2 if is_low else 1))
