"""What an instruction that runs in Python can do."""

from typing import TYPE_CHECKING, NoReturn

from ptxsim.engine.codegen.addressing import locate_lane
from ptxsim.engine.memory import Bytes
from ptxsim.engine.native.jit import from_python
from ptxsim.engine.observers import Access
from ptxsim.engine.seats import host_bytes
from ptxsim.engine.steps import Imm, Marked, Operand, Reg, Sum
from ptxsim.engine.views import WarpView, lanes_in

if TYPE_CHECKING:
    from ptxsim.engine.machine import Machine


class HostCall:
    """One group's arrival at a hosted step. Its memory accesses take the same path as any other."""

    def __init__(self, machine: "Machine", warp: WarpView) -> None:
        self.machine, self.warp = machine, warp
        self.step = machine.kernel.steps[warp.record.suspended_pc]
        self.opcode, self.operands = self.step.operation.opcode, self.step.operation.operands
        self.lanes = lanes_in(warp.record.suspended)

    def value(self, operand: Operand, lane: int) -> int:
        """An operand's bits, unsigned."""
        match operand:
            case Reg():
                return self.warp.get(operand, lane)
            case Marked(register, negated, _):
                return self.warp.get(register, lane) ^ negated
            case Imm(bits) | int(bits):
                return bits % (1 << 64)
            case Sum(base, offset):
                width = base.bits if isinstance(base, Reg) else 64
                return (self.value(base, lane) + offset.bits) % (1 << width)
        self.fault("unsupported", f"the simulator cannot run `{self.opcode.text}` with this operand", lane)

    def locate(self, access: Access, address: int, size: int, lane: int) -> Bytes:
        """The bytes themselves, bounds-checked and observed. In local memory, one word at most."""
        locate = from_python(locate_lane(access, self.machine.kernel.mode))
        host = locate(self.warp.address, self.step.pc, address, size, lane)
        if not host:
            raise self.machine.recorded_fault()
        return host_bytes(host, size)

    def read(self, space: str, address: int, size: int, lane: int) -> int:
        """An unsigned scalar of 1, 2, 4 or 8 bytes."""
        piece = min(size, 4)
        access = Access(space, piece, "read")
        pieces = (self.locate(access, address + at, piece, lane).tobytes() for at in range(0, size, piece))
        return int.from_bytes(b"".join(pieces), "little")

    def write(self, space: str, address: int, size: int, lane: int, value: int) -> None:
        piece, content = min(size, 4), (value % (1 << 8 * size)).to_bytes(size, "little")
        for at in range(0, size, piece):
            self.locate(Access(space, piece, "write"), address + at, piece, lane)[:] = list(
                content[at : at + piece]
            )

    def fault(self, kind: str, message: str, lane: int) -> NoReturn:
        raise self.machine.fault(kind, message, self.warp, lane, self.step.pc)
