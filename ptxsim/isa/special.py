"""The read-only registers that every thread has."""

import re
from typing import NamedTuple

from ptxsim.isa.operands import Argument, Kind


class SpecialRegister(NamedTuple):
    name: str
    type: str
    gate: str
    summary: str
    section: str
    older_types: tuple[str, ...] = ()  # narrower reads from early PTX, which still assemble
    is_vector: bool = False

    @property
    def argument(self) -> Argument:
        if not self.is_vector:
            return Argument(Kind.SPECIAL, self.type, self.name)
        items = tuple(Argument(Kind.SPECIAL, self.type, f"{self.name}.{axis}") for axis in "xyzw")
        return Argument(Kind.VECTOR, self.type, items=items)


_CLUSTERS = "7.8/sm_90"
_VECTORS = (
    ("tid", "", "The thread's index within its block"),
    ("ntid", "", "The block's size in threads"),
    ("ctaid", "", "The block's index within the grid"),
    ("nctaid", "", "The grid's size in blocks"),
    ("clusterid", _CLUSTERS, "The cluster's index within the grid"),
    ("nclusterid", _CLUSTERS, "The grid's size in clusters"),
    ("cluster_ctaid", _CLUSTERS, "The block's index within its cluster"),
    ("cluster_nctaid", _CLUSTERS, "The cluster's size in blocks"),
)
_LANES = {"eq": "equal to", "le": "up to", "lt": "below", "ge": "from", "gt": "above"}
_RESERVED = {
    "_begin": "Where the shared memory reserved for system software starts.",
    "_end": "Where the shared memory reserved for system software ends.",
    "_cap": "The size of the shared memory reserved for system software.",
    "_0": "An offset into the shared memory reserved for system software.",
    "_1": "An offset into the shared memory reserved for system software.",
}
# Name, type, gate and summary.
_SCALARS = (
    ("laneid", "u32", "1.3", "The thread's lane within its warp, 0 to 31."),
    ("warpid", "u32", "1.3", "The warp's slot on its multiprocessor, which may change as it runs."),
    ("nwarpid", "u32", "2.0/sm_20", "How many values `%warpid` can take."),
    ("smid", "u32", "1.3", "The multiprocessor that the thread is on at the moment."),
    ("nsmid", "u32", "2.0/sm_20", "An upper bound on `%smid`."),
    ("gridid", "u64", "", "A number that tells this launch from others in its context."),
    ("is_explicit_cluster", "pred", _CLUSTERS, "Whether the launch stated a cluster size."),
    ("cluster_ctarank", "u32", _CLUSTERS, "The block's linear index within its cluster."),
    ("cluster_nctarank", "u32", _CLUSTERS, "How many blocks the cluster has."),
    *(
        (f"lanemask_{name}", "u32", "2.0/sm_20", f"A mask of the lanes {relation} this thread's.")
        for name, relation in _LANES.items()
    ),
    ("clock", "u32", "", "The low 32 bits of the multiprocessor's cycle counter."),
    ("clock_hi", "u32", "5.0/sm_20", "The high 32 bits of the multiprocessor's cycle counter."),
    ("clock64", "u64", "2.0/sm_20", "The multiprocessor's cycle counter."),
    *((f"pm{n}", "u32", "1.3" if n < 4 else "3.0/sm_20", f"Performance counter {n}.") for n in range(8)),
    *((f"pm{n}_64", "u64", "4.0/sm_50", f"Performance counter {n}, all 64 bits.") for n in range(8)),
    *((f"envreg{n}", "b32", "", "A value that the driver sets for the launch.") for n in range(32)),
    ("globaltimer", "u64", "3.1/sm_30", "The device's clock, in nanoseconds."),
    ("globaltimer_lo", "u32", "3.1/sm_30", "The low 32 bits of the device's nanosecond clock."),
    ("globaltimer_hi", "u32", "3.1/sm_30", "The high 32 bits of the device's nanosecond clock."),
    *((f"reserved_smem_offset{end}", "b32", "7.6/sm_80", text) for end, text in _RESERVED.items()),
    ("total_smem_size", "u32", "4.1/sm_20", "The block's static and dynamic shared memory, in bytes."),
    ("aggr_smem_size", "u32", "8.1/sm_90", "The block's shared memory in bytes, the reserved part included."),
    ("dynamic_smem_size", "u32", "4.1/sm_20", "The shared memory that the launch asked for, in bytes."),
    ("current_graph_exec", "u64", "8.0/sm_50", "The device graph that is running, or 0 outside one."),
    ("locality_domain_id", "u32", "9.5/sm_100", "The locality domain of the thread's multiprocessor."),
    (
        "locality_domain_supplemental_sm",
        "u32",
        "9.5/sm_100",
        "Whether the multiprocessor is a spare one, beyond those that its locality domain is sure to have.",
    ),
    ("perctamemoryoffset", "u64", "9.4/sm_80", "Where the block's own piece of global memory starts."),
    ("perctamemorysize", "u32", "9.4/sm_80", "The size of the block's own piece of global memory."),
)


# The manual's sections that are not named after their one register.
_SECTIONS = {
    "clock_hi": "clock",
    r"pm\d": "pm0-pm7",
    r"pm\d_64": "pm0-64-pm7-64",
    "envreg.*": "envreg-32",
    "globaltimer.*": "globaltimer",
    "reserved.*": "reserved-smem",
    "locality.*": "",
}


def _registers() -> dict[str, SpecialRegister]:
    found = []
    for name, gate, summary in _VECTORS:
        section, older = name.replace("_", "-"), () if gate else ("u16",)
        found.append(SpecialRegister(f"%{name}", "u32", gate, f"{summary}.", section, older, is_vector=True))
        for axis in "xyzw":
            text = "Always 0." if axis == "w" else f"{summary}, along {axis}."
            found.append(SpecialRegister(f"%{name}.{axis}", "u32", gate, text, section, older))
    for name, type_name, gate, summary in _SCALARS:
        narrower = ("u16", "u32") if name == "gridid" else ()
        shared = (section for pattern, section in _SECTIONS.items() if re.fullmatch(pattern, name))
        anchor = next(shared, name.replace("_", "-"))
        found.append(SpecialRegister(f"%{name}", type_name, gate, summary, anchor, narrower))
    return {register.name: register for register in found}


_REGISTERS = _registers()
SPECIAL_NAMES = tuple(_REGISTERS)
_AXES = {"r": "x", "g": "y", "b": "z", "a": "w"}


def special(name: str) -> SpecialRegister | None:
    vector, dot, axis = name.partition(".")
    return _REGISTERS.get(vector + dot + _AXES.get(axis, axis))
