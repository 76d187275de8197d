"""An observer in one file: it counts the wavefronts that 4-byte accesses to shared memory take."""

from ptxsim.engine.codegen.hooks import Attached
from ptxsim.engine.native.flow import Variable, count_to, each_bit
from ptxsim.engine.native.lanes import U32, U64, maximum
from ptxsim.engine.native.records import Field
from ptxsim.engine.running.observer import Observer


class Counts(Attached):
    slot = 2  # the checks have 0, and the debugger 1
    wavefronts = Field(U64)
    divergent_branches = Field(U64)


class BankConflicts(Observer):
    def __init__(self):
        self.counts, self.host_writes = Counts.new(), []

    def launch_starts(self, launch):
        Counts.attach(launch.core, self.counts)

    def host_wrote(self, write, warp=None, lane=0):
        self.host_writes.append(write.writer)

    @classmethod
    def branch(cls, site, lanes, taken):
        Counts.of(site.core).divergent_branches += U64((taken != 0) & (taken != lanes))

    @classmethod
    def warp_access(cls, site, access, at, lanes):
        if access.space != "shared":
            return
        words, most = at.address.spread() >> 2, Variable(U32(0))
        with count_to(U64(32)) as bank:
            distinct = Variable(U32(0))
            with each_bit((words % 32 == bank).bits() & lanes) as lane:
                is_first = ((words == words[lane]).bits() & lanes).trailing_zeros() == lane
                distinct.value += U32(is_first)
            most.value = maximum(most.value, distinct.value)
        Counts.of(site.core).wavefronts += U64(most.value)
