"""A small language, embedded in Python, that becomes machine code. Only this package knows LLVM."""
