"""What each modifier and type means."""

import re
from functools import cache

from ptxsim.isa.help.wording import worded
from ptxsim.isa.notation import Spelling

# `word = meaning`. A key such as `mul,mad/lo` holds for those instructions only, and goes first.
_WORDS = """
rn = Rounds to the nearest value, ties to even.
rz = Rounds toward zero.
rm = Rounds down.
rp = Rounds up.
rna = Rounds to the nearest value, ties away from zero.
rs = Rounds up or down at random, using the given bits.
rni = Rounds to the nearest integer, ties to even.
rzi = Rounds toward zero, to an integer.
rmi = Rounds down to an integer.
rpi = Rounds up to an integer.
ftz = Treats subnormal inputs and results as zero.
noftz = Keeps subnormal numbers.
sat = Clamps the result[T=float:  to between 0 and 1][T=signed|T=unsigned:  to the type's range].
satfinite = Clamps to the largest finite value instead of overflowing.
relu = Turns a negative result into zero.
pzo = Turns a result of -0 into +0.
approx = Uses the fast hardware approximation.
2pi = The angle is in whole turns, not radians.
full = Uses an approximation that holds over the whole range.
NaN = A NaN input makes the result NaN.
abs = Works on magnitudes.
xorsign = The result's sign is the XOR of the inputs' signs.
oob = Gives zero when an input is the NaN that marks out-of-bounds tensor data.
set,setp/lo = Less than, unsigned.
set,setp/hi = Greater than, unsigned.
dp2a/lo = Uses the two low bytes of `b`.
dp2a/hi = Uses the two high bytes of `b`.
lo = Keeps the low bits of the product.
hi = Keeps the high bits of the product.
wide = Keeps the whole product, twice as wide as the inputs.
cc = Writes the carry flag.
shiftamt = Gives the left shift that would bring the bit to the top.
suld,sust,sured/clamp = Out of bounds, uses the nearest place inside.
clamp = Limits the count to the width.
wrap = Takes the count modulo the width.
l = Shifts left.
tld4/r = The red channel.
r = Shifts right.
eq = Equal.
ne = Not equal[float: ; false when an input is NaN].
lt = Less than.
le = Less than or equal.
gt = Greater than.
ge = Greater than or equal.
ls = Less than or equal, unsigned.
hs = Greater than or equal, unsigned.
equ = Equal, or an input is NaN.
neu = Not equal, or an input is NaN.
ltu = Less than, or an input is NaN.
leu = Less than or equal, or an input is NaN.
gtu = Greater than, or an input is NaN.
geu = Greater than or equal, or an input is NaN.
num = Neither input is NaN.
nan = An input is NaN.
finite = Neither infinite nor NaN.
infinite = Infinite, of either sign.
number = Not NaN.
notanumber = NaN.
normal = A normal number or zero.
subnormal = A subnormal number.
set/ne = Not equal[U=float: ; false when an input is NaN].
and = Combines by AND.
or = Combines by OR.
xor = Combines by XOR.
add = Combines by adding.
min = Keeps the smaller.
max = Keeps the larger.
setmaxnreg/inc = Takes more registers, waiting until they are free.
setmaxnreg/dec = Gives registers back.
inc = Counts up, and wraps to 0 past the given limit.
dec = Counts down, and wraps from 0 to the given limit.
exch = Swaps in the new value.
cas = Swaps in the new value if the old one is as expected.
popc = Counts the ones.
f4e = Takes four bytes in a row, forward from the selected one.
b4e = Takes four bytes in a row, backward from the selected one.
rc8 = Repeats the selected byte.
rc16 = Repeats the selected half.
ecl = Repeats the selected byte in the places below it.
ecr = Repeats the selected byte in the places above it.
global = Global memory, which all threads see.
const = Constant memory.
local = The thread's own memory.
param = Parameter space.
param::entry = A kernel's parameters.
param::func = A function's parameters.
shared shared::cta = The shared memory of this block.
shared::cluster = The shared memory of any block in the cluster.
to = Converts from a generic address to the state space.
weak = Makes no promise about what other threads see; the default.
volatile = Is neither dropped nor merged with other accesses.
relaxed = Is indivisible within its scope, but orders no other access.
acquire = Later accesses cannot move before it.
release = Earlier accesses cannot move after it.
acq_rel = Both acquires and releases.
sc = All such fences fall into one order.
mmio = Always reaches the device behind the address, exactly once.
bar,barrier/cta = Among the block's threads; the default.
cta = Among the threads of the block.
cluster = Among the threads of the cluster.
gpu gl = Among the threads of the GPU.
sys = Among all threads of the system, the host's included.
ca = Caches at every level.
cg = Caches in L2 but not in L1.
cs = Caches data that will probably be used once.
lu = This is the last use of the line.
cv = Fetches again, trusting no cached copy.
wb = Writes back when the line is evicted.
wt = Writes through L2 to system memory.
nc = Goes through the read-only cache, which writes do not update.
proxy::readonly = Reads memory that does not change while the kernel runs.
L1 = The first-level cache.
L2 = The second-level cache.
L1::no_allocate = Does not keep the line in L1.
L2::cache_hint = Takes an eviction policy as an operand.
valid_addr = The address is known to be valid.
tensormap = The address is that of a tensor map.
range = Applies to a range of addresses.
fractional = Applies to a fraction of the accesses.
createpolicy/fabric = The range lies at a fabric endpoint.
cvt = Converts an access property of the CUDA API.
vote/uni = True when all lanes agree.
uni = All active lanes go the same way.
mask = The operand has one bit for each event.
bar,barrier/sync = Waits at the barrier.
sync = Waits for the other lanes that take part.
aligned = Every lane of the warp runs this same instruction.
arrive = Arrives without waiting.
griddepcontrol/wait = Waits until the launches that this one depends on have finished.
wait = Waits for the others to arrive.
launch_dependents = Lets dependent launches start.
red = Also reduces values to one.
up = Reads from a lower lane.
tcgen05.shift/down = Toward later rows.
down = Reads from a higher lane.
bfly = Reads from the lane whose number is this one's XOR the operand.
idx = Reads from the given lane.
match/all = Compares all lanes at once.
match/any = Finds the lanes with an equal value.
all = True when it holds in every lane.
any = True when it holds in some lane.
ballot = Gathers one bit from each lane.
proxy = Orders accesses made through different proxies.
alias = Between different virtual addresses of the same memory.
fence,membar/async = Between ordinary accesses and asynchronous copies.
async = Goes on without waiting for the result.
mbarrier_init = Orders only earlier `mbarrier.init`.
tensormap::generic = From ordinary accesses to reads of a tensor map.
async::generic = From ordinary accesses to asynchronous ones.
fabric::generic = From ordinary accesses to fabric operations.
generic::fabric = From fabric operations to ordinary accesses.
fabric::fabric = Between fabric operations.
is_canceled = Whether a cluster was cancelled.
get_first_ctaid = The index of the cancelled cluster's first block.
expect_tx = First makes the phase wait for more bytes.
noComplete = This arrival must not end the phase.
noinc = The arrival is one of those that `mbarrier.init` counted.
parity = Names the phase by its parity rather than by a token.
phase_type::primary = Waits on the phase that always advances.
phase_type::conditional = Waits on the phase that advances only when nothing was reported.
layout::v0 = The plain mbarrier.
layout::v1 = The mbarrier that also carries reports.
mbarrier::complete_tx::bytes = Counts the bytes on an mbarrier when done.
mbarrier::complete_tx::16B = Counts one for every 16 bytes on an mbarrier when done.
mbarrier::arrive::one = Arrives once on an mbarrier when done.
mbarrier::report::disabled = Reports nothing on the mbarrier.
mbarrier::report::fabric = Reports fabric errors on the mbarrier.
bulk_group = Is waited for with `cp.async.bulk.wait_group`.
sync_restrict::read sync_restrict::reads = Applies only to reads.
read = Waits only until the sources have been read.
multicast::cluster multicast::cluster::16b = Reaches every block in a mask of 16 bits.
multicast::cluster::32b = Reaches every block in a mask of 32 bits.
multicast::cluster::all = Reaches every block of the cluster.
cp_mask = Copies only the masked bytes of every 16.
ignore_oob = The first and last few bytes may lie outside the source.
tile = Keeps the tensor's layout.
tile::gather4 = Gathers four rows into one tile.
tile::scatter4 = Scatters one tile to four rows.
im2col = Unrolls a convolution's window into columns.
im2col::w = Unrolls along the width alone.
im2col::w::128 = Unrolls along the width alone, 128 elements at a time.
im2col_no_offs = Unrolled as for a convolution, without offsets.
im2col_no_offs::w = Unrolled along the width alone, without offsets.
override::global_address = Takes the tensor's address from an operand.
override::global_dim = Takes the tensor's size from an operand.
override::global_dim_stride = Takes the tensor's sizes and strides from operands.
b1024 = A tensor map, which is 1,024 bits.
global_address = The tensor's address.
alloc_small = Gives the map the small allocation class, as a new address does by default.
alloc_large = Gives the map the large allocation class.
alloc_same = Keeps the map's allocation class.
alloc_class_large = Whether the allocation class is the large one.
rank = The number of dimensions, less one.
box_dim = The box's size along one dimension.
global_dim = The tensor's size along one dimension.
global_stride = The tensor's stride along one dimension.
element_stride = The step between copied elements along one dimension.
elemtype = The type of the elements.
interleave_layout = How channels are interleaved.
swizzle_mode = How the box is swizzled in shared memory.
swizzle_atomicity = The size of the pieces that are swizzled.
fill_mode = What is read outside the tensor.
acc::f32 = Accumulates in `.f32`.
acc::f16 = Accumulates in `.f16`.
multimem = The endpoint stands for several GPUs.
counted::bytes = Also counts the bytes at the endpoint.
op_restrict::fetching = Only the operations that fetch data.
commit_group = Also closes them into a group that can be waited for.
row = Row-major.
col = Column-major.
trans = Transposed.
tld4/g = The green channel.
tld4/b = The blue channel.
tld4/a = The alpha channel.
suld,sust,sured/b = Raw data, with x in bytes.
a = The left factor.
b = The right factor.
c = The matrix that is added.
d = The result.
sp = The left factor is sparse.
sp::ordered_metadata = The left factor is sparse, with its indices in rising order.
block_scale = Scales blocks of both factors before multiplying.
block16 = One scale for every 16 elements.
block32 = One scale for every 32 elements.
kind::f16 = Factors of `.f16` or `.bf16`.
kind::tf32 = Factors of `.tf32`.
kind::i8 = Factors of 8-bit integers.
kind::ti16 = Factors in the tensor cores' 16-bit integer format.
kind::f8f6f4 = Factors of 8-, 6- or 4-bit floats.
kind::mxf8f6f4 = Scaled factors of 8-, 6- or 4-bit floats.
kind::mxf4 = Scaled factors of 4-bit floats.
kind::mxf4nvf4 = Scaled factors of 4-bit floats, with a choice of scale format.
b8x16 = Unpacks to sixteen bytes.
b6x16_p32 = From sixteen 6-bit values and 32 bits of padding.
b4x16_p64 = From sixteen 4-bit values and 64 bits of padding.
cta_group::1 = Works within this block.
cta_group::2 = Works across this block and its peer.
exclusive = No other allocation may exist beside this one.
pack::16b = Packs two 16-bit columns into each register.
unpack::16b = Unpacks each register into two 16-bit columns.
16x32bx2 = Two pieces of 16 lanes by 32 bits.
warpx2::02_13 = Warps 0 and 2 get the same data, and so do 1 and 3.
warpx2::01_23 = Warps 0 and 1 get the same data, and so do 2 and 3.
warpx4 = All four warps get the same data.
ws = Keeps the weights in place between products.
ashift = Also moves the rows of `a` down by one.
decompress::lut::b = Looks the elements of `b` up in a table.
spcompress = Keeps two of every four values.
scaled::n1::ue8m0 = Scales both values by one power of two.
scaled::n2::ue8m0 = Scales each value by its own power of two.
base = Uses mipmap level 0.
level = Uses the given mipmap level.
grad = Chooses the mipmap level from gradients.
a1d = An array of one-dimensional images.
a2d = An array of two-dimensional images.
cube = A cube map.
acube = An array of cube maps.
2dms = A multi-sample image.
a2dms = An array of multi-sample images.
p = Formatted samples, with x in samples.
trap = Out of bounds, aborts.
zero = Out of bounds, reads zero and drops writes.
width = The width in elements.
height = The height in elements.
depth = The depth in elements.
channel_data_type = The type of the channels.
channel_order = The order of the channels.
array_size = How many images the array has.
normalized_coords = Whether coordinates run from 0 to 1.
force_unnormalized_coords = Whether the sampler insists on coordinates in elements.
num_mipmap_levels = How many mipmap levels there are.
num_samples = How many samples each texel has.
filter_mode = Nearest or linear filtering.
memory_layout = Whether the surface is laid out linearly.
texref = A texture.
samplerref = A sampler.
surfref = A surface.
po = Adds one more, for rounded averages.
pred = A predicate: true or false.
bf16 = A 16-bit float with the range of `.f32`.
tf32 = A float with the range of `.f32` and 10 bits of fraction, held in 32 bits.
s2f6 = A signed 8-bit fixed-point number with 6 bits of fraction.
e2m1p4 = A 4-bit float padded to a byte.
"""

_PATTERNS = {
    r"b(\d+)": "{} untyped bits.",
    r"u(\d+)": "An unsigned {}-bit integer.",
    r"s(\d+)": "A signed {}-bit integer.",
    r"f(\d+)": "A {}-bit float.",
    r"e(\d)m(\d)": "A small float with {} bits of exponent and {} of fraction.",
    r"ue(\d)m(\d)": "An unsigned float with {} bits of exponent and {} of fraction.",
    r"v(\d)": "A vector of {}.",
    r"x1": "Takes the shape once.",
    r"x(\d+)": "Takes the shape {} times.",
    r"(\d)d": "{}-dimensional.",
    r"m(\d+)n(\d+)k(\d+)": "A {0} by {2} matrix times a {2} by {1} one.",
    r"m(\d+)n(\d+)": "Matrices of {} by {}.",
    r"(\d+)x(\d+)b": "{} lanes by {} bits.",
    r"(L\d)::evict_(first|last)": "The line is evicted from {} {}.",
    r"(L\d)::evict_normal": "The line has the usual priority in {}.",
    r"(L\d)::evict_unchanged": "The line keeps its priority in {}.",
    r"(L\d)::(\d+)B": "Prefetches {1} bytes into {0}.",
    r"scale_vec::(\d)X": "{} scale(s) for each row of `a` and column of `b`.",
    r"sp::(\d+):(\d+)": "{} of every {} elements are kept.",
    r"shr(\d+)": "Shifts the result right by {} bits.",
    r"addr_mode_(\d)": "What happens outside the image along dimension {}.",
    r"get_first_ctaid::(\w)": "The {} index of the cancelled cluster's first block.",
    r"collector::(\w+)::fill": "Loads the buffer `{}`, for later products to reuse.",
    r"collector::(\w+)::use": "Reuses the buffer `{}`.",
    r"collector::(\w+)::lastuse": "Reuses the buffer `{}` for the last time.",
    r"collector::(\w+)::discard": "Keeps nothing in the buffer `{}`.",
    r"sync_restrict::(.+)": "Applies only to `{}` accesses.",
    r"mbarrier::report::validity::per_(\w+)::(\w+)": "Reports the marker 0x{1} in the data, per {0}.",
}


@cache
def _words() -> dict[str, str]:
    found: dict[str, str] = {}
    for line in _WORDS.strip().splitlines():
        keys, _, text = line.partition(" = ")
        names, slash, words = keys.rpartition("/")
        found |= {f"{name}{slash}{word}": text for name in names.split(",") for word in words.split()}
    return found


def meaning(name: str, word: str, spelling: Spelling | None = None) -> str:
    """What a modifier or type means on the instruction `name`; empty for a word that PTX lacks."""
    if text := _words().get(f"{name}/{word}") or _words().get(word):
        return worded(text, spelling)
    for pattern, text in _PATTERNS.items():
        if found := re.fullmatch(pattern, word):
            return text.format(*found.groups())
    element, _, count = word.rpartition("x")
    if count in ("2", "4") and (text := meaning(name, element)):
        return f"{count} packed values, each {text[0].lower()}{text[1:]}"
    return ""
