"""The table's entries, one module per family. They are text until a mnemonic needs them."""

from ptxsim.isa.families import (
    atomic,
    control,
    conversion,
    copy,
    floating,
    integer,
    logic,
    matrix,
    mbarrier,
    memory,
    multi_gpu,
    sparse,
    synchronization,
    tensor_memory,
    texture,
    video,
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
    "Memory barriers": mbarrier.ENTRIES,
    "Asynchronous copies": copy.ENTRIES,
    "Matrix products": matrix.ENTRIES,
    "Tensor memory": tensor_memory.ENTRIES,
    "Sparse vectors": sparse.ENTRIES,
    "Several GPUs": multi_gpu.ENTRIES,
    "Textures and surfaces": texture.ENTRIES,
    "Video": video.ENTRIES,
}
