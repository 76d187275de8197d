"""How tensor copies and `wgmma` spread the rows of a matrix over the banks of shared memory."""

from ptxsim.engine.native.lanes import Value


def swizzled(address: Value, span: Value, first_line: Value | int = 0) -> Value:
    """Each 128-byte line exchanges the 16-byte chunks of a span in its own way. A span of 16 keeps them."""
    return address ^ (address >> 7) - first_line << 4 & span - 16
