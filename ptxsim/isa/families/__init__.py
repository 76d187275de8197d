"""The table's entries, one module per family. They are text until a mnemonic needs them."""

from importlib import import_module

_MODULES = {
    "Integer arithmetic": "integer",
    "Floating-point arithmetic": "floating",
    "Comparison and logic": "logic",
    "Conversion": "conversion",
    "Moves and memory": "memory",
    "Atomics": "atomic",
    "Control flow": "control",
    "Synchronization": "synchronization",
    "Memory barriers": "mbarrier",
    "Asynchronous copies": "copy",
    "Matrix products": "matrix",
    "Tensor memory": "tensor_memory",
    "Sparse vectors": "sparse",
    "Several GPUs": "multi_gpu",
    "Textures and surfaces": "texture",
    "Video": "video",
}
FAMILIES = {title: import_module(f"{__name__}.{name}").ENTRIES for title, name in _MODULES.items()}
