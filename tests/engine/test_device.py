"""A device's memory outlasts launches and modules, and a launch pays only for what it touches."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ptxsim
from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.observers.checks.observer import Checks
from ptxsim.engine.running.observer import Observer
from ptxsim.engine.state.device import Device
from ptxsim.engine.state.memory import GlobalSpace, zeroed
from ptxsim.engine.state.records import Space
from ptxsim.launch.arguments.parameters import pointer
from ptxsim.launch.loaded import LaunchableModule
from ptxsim.launch.running import execute
from ptxsim.program.resolve import resolve
from tests.engine.snippets import Snippet

# The first launch keeps the address of x. Later ones write through it.
KEEPS = Snippet(
    """ld.global.u64 %rd5, [kept]; setp.eq.u64 %p1, %rd5, 0;
    @%p1 st.global.u64 [kept], %rd1; @!%p1 st.global.u32 [%rd5], 7;""",
    ".global .u64 kept;",
).text


def test_a_kept_pointer_never_reaches_another_array():
    module = ptxsim.loads(KEEPS)
    module.launch("k", args=[np.zeros(8, "u4"), 0])
    for _ in range(50):  # some of these take the first one's place in the host's memory
        later = np.zeros(8, "u4")
        with pytest.raises(ptxsim.Fault, match=r"args\[0\]\[0\], which was an argument of an earlier launch"):
            module.launch("k", args=[later, 0])
        assert not later.any()
        del later


class Tensor:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.mark.parametrize("kind", ["array", "memmap", "tensor", "beside a view"])
def test_an_array_keeps_its_address(kind, tmp_path):
    module, other = ptxsim.loads(KEEPS), np.zeros(8, "u4")
    first = np.memmap(tmp_path / "first", "u4", "w+", shape=8) if kind == "memmap" else np.zeros(8, "u4")
    given = Tensor(first) if kind == "tensor" else first
    module.launch("k", args=[given, other])
    module.launch("k", args=[first[4:] if kind == "beside a view" else other, given])
    assert (first[0], first[4], other[0]) == (7, 0, 0)


def load(device, text):
    return LaunchableModule(device, text, resolve(text), None)


def run(module, *addresses, observers=()):
    launch = module.prepare("k", Mode.of(observers)).launch(1, 1, None, 0, [*map(pointer, addresses)], None)
    return execute([launch], observers)


def test_two_modules_share_one_memory():
    device, text = Device(), Snippet("st.global.u32 [%rd1], 7;", ".global .u32 own;").text
    first, second = load(device, text), load(device, text)
    (of_first,), (of_second,) = first.variables.values(), second.variables.values()
    run(first, of_second.address, 0)
    assert (of_first.data[0], of_second.data[0]) == (0, 7)


class Reached(Observer):
    def __init__(self):
        self.names = []

    def memory_reached(self, launch, allocation):
        if allocation.space == Space.GLOBAL:
            self.names.append(allocation.name)


def test_a_launch_does_nothing_for_a_buffer_that_it_does_not_touch():
    device, observer = Device(), Reached()
    table, target, idle = (
        device.globals.add(name, zeroed(8), undefined=True) for name in ("table", "y", "idle")
    )
    table.data.view("u8")[0], table.undefined = target.address, False
    module = load(device, Snippet("ld.global.u64 %rd5, [%rd1]; st.global.u32 [%rd5], 7;").text)
    run(module, table.address, idle.address, observers=[Checks(), observer])
    assert observer.names == ["table", "y"]
    assert (target.undefined.tolist(), idle.undefined) == ([False] * 4 + [True] * 4, True)


def test_what_an_unchecked_launch_wrote_is_not_called_uninitialised():
    device = Device()
    x = device.globals.add("x", zeroed(4), undefined=True)
    reader = load(
        device, Snippet("ld.global.u32 %r4, [%rd1]; setp.eq.u32 %p1, %r4, 3; @%p1 bra ON; ON:").text
    )
    assert [one.kind for one in run(reader, x.address, 0, observers=[Checks()]).findings] == ["uninitialized"]
    run(load(device, Snippet("st.global.u32 [%rd1], 7;").text), x.address, 0)
    assert run(reader, x.address, 0, observers=[Checks()]).findings == []


def test_an_interrupt_at_a_first_touch_is_not_lost():
    class Interrupting(Observer):
        def memory_reached(self, launch, allocation):
            if allocation.space == Space.GLOBAL:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Snippet("st.global.u32 [%rd3], 7;").launch(observers=[Interrupting()])


def test_addresses_are_aligned_apart_and_not_reused_soon():
    memory, data, addresses = GlobalSpace(), zeroed(4), []
    for number in range(140_000):
        allocation = memory.add("a", data)
        addresses.append(allocation.address)
        if number % 3:
            memory.free(allocation)
    assert len(set(addresses[:130_000])) == 130_000
    assert all(
        memory.at(address).address == address and not memory.at(address).gone for address in addresses[::3]
    )
    assert all(address % 256 == 0 and address < 1 << 48 for address in addresses)
    assert np.diff(sorted(addresses[:512])).min() >= 64 << 30


def test_an_empty_array_suits_any_pointer():
    snippet = Snippet("setp.eq.u32 %p1, %r1, 9; @%p1 ld.global.f32 %r4, [%rd3]; add.f32 %r4, %r4, %r4;")
    snippet.x = np.empty(0)
    assert snippet.launch().findings == []


def test_an_atomic_of_system_scope_is_atomic_against_another_thread():
    text = Snippet("""mov.u32 %r4, 0; AGAIN: red.global.sys.add.u32 [%rd1], 1;
        add.u32 %r4, %r4, 1; setp.lt.u32 %p1, %r4, 100000; @%p1 bra AGAIN;""").text
    total = np.zeros(1, "u4")
    with ThreadPoolExecutor() as pool:
        launches = [pool.submit(ptxsim.loads(text).launch, "k", 1, 32, [total, 0]) for _ in range(2)]
    assert ([launch.result().findings for launch in launches], total[0]) == ([[], []], 2 * 32 * 100_000)
