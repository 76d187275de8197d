"""What people write who come from C or from another assembly language, and what PTX has for it."""

# Only words of the same meaning belong here, since a quick fix puts one for the other.
SYNONYMS = {
    "load": "ld", "store": "st", "move": "mov", "mv": "mov", "mult": "mul", "mod": "rem", "convert": "cvt",
    "jmp": "bra", "br": "bra", "goto": "bra", "return": "ret", "cmp": "setp", "exp2": "ex2", "log2": "lg2",
    "atomic": "atom", "gte": "ge", "lte": "le", "neq": "ne",
    "float": "f32", "double": "f64", "half": "f16", "int": "s32", "uint": "u32", "unsigned": "u32",
    "i8": "s8", "i16": "s16", "i32": "s32", "i64": "s64", "bool": "pred",
    "threadIdx": "%tid", "blockIdx": "%ctaid", "blockDim": "%ntid", "gridDim": "%nctaid",
    "warpSize": "WARP_SZ",
}  # fmt: skip

# No single word stands for these.
ADVICE = {
    "__syncthreads": "write `bar.sync 0`",
    "exp": "multiply by log2(e), then use `ex2`",
    "log": "use `lg2`, then multiply by ln(2)",
    "pow": "use `lg2`, multiply by the exponent, then use `ex2`",
    "tan": "divide `sin` by `cos`",
    "nand": "use `and`, then `not`",
    "nor": "use `or`, then `not`",
    "xnor": "use `xor`, then `not`",
}
