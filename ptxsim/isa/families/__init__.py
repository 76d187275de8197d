"""The table's entries, one module per family. They are text until a mnemonic needs them."""

from ptxsim.isa.families import (
    atomic,
    control,
    conversion,
    floating,
    integer,
    logic,
    memory,
    synchronization,
)

FAMILIES = {
    "Integer arithmetic": integer.ENTRIES,
    "Floating-point arithmetic": floating.ENTRIES,
    "Comparison and logic": logic.ENTRIES,
    "Conversion": conversion.ENTRIES,
    "Moves and memory": memory.ENTRIES,
    "Atomics": atomic.ENTRIES,
    "Control flow": control.ENTRIES,
    "Synchronization": synchronization.ENTRIES,
}
