"""Small kernels that show what a launch handed them."""

import json

from ptxsim.engine.codegen.hooks import Mode
from ptxsim.engine.observers.checks.observer import Checks
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import read_launch_file
from ptxsim.launch.running import execute

HEADER = ".version 8.5\n.target sm_90\n.address_size 64\n"
REGISTERS = ".reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>; .reg .b64 %rd<8>;\n"


def kernel(parameters="", body="", name="k", directives=""):
    return f".visible .entry {name}({parameters}) {directives}\n{{\n{REGISTERS}{body}\nret;\n}}\n"


def echo(declaration, size, use=""):
    """Copies its second parameter, `x`, to the buffer in its first. `use` tells the type of `x`."""
    copies = "".join(f"ld.param.u8 %h1, [x+{at}]; st.global.u8 [%rd1+{at}], %h1;\n" for at in range(size))
    body = f"{use}\nld.param.u64 %rd1, [out];\n{copies}"
    return HEADER + kernel(f".param .u64 out, .param {declaration}", body)


# to[tid] = from[tid] + 1
INCREMENT = kernel(
    ".param .u64 from, .param .u64 to",
    """ld.param.u64 %rd1, [from]; ld.param.u64 %rd2, [to];
    mov.u32 %r1, %tid.x; mul.wide.u32 %rd3, %r1, 4; add.u64 %rd1, %rd1, %rd3; add.u64 %rd2, %rd2, %rd3;
    ld.global.u32 %r2, [%rd1]; add.s32 %r2, %r2, 1;
    st.global.u32 [%rd2], %r2;""",
    name="increment",
)
ENDLESS = kernel(body="AGAIN: add.u32 %r1, %r1, 1;\nbra AGAIN;", name="endless")
_PRINT = """mov.u64 %rd1, text; cvta.global.u64 %rd1, %rd1; { .param .b64 a; .param .b64 b; .param .b32 n;
    st.param.b64 [a], %rd1; st.param.b64 [b], 0; call (n), vprintf, (a, b); }"""
_PRINTING = f"""{HEADER}.extern .func (.param .b32 n) vprintf(.param .b64 a, .param .b64 b);
    .global .b8 text[4] = {{104, 105, 10, 0}};
"""
PRINTS_THEN_HANGS = _PRINTING + kernel(body=f"{_PRINT}\nAGAIN: add.u32 %r1, %r1, 1; bra AGAIN;")
PRINTS_FOREVER = _PRINTING + kernel(body=f"AGAIN: {_PRINT}\nbra AGAIN;")


def write(folder, text, **keys):
    (folder / "k.ptx").write_text(text)
    path = folder / "k.launch.json"
    path.write_text(json.dumps({"program": "k.ptx", **keys}))
    return path


def run_file(path):
    """The report, and each buffer's array."""
    observers = [Checks()]
    plan = Plan(read_launch_file(path), Mode.of(observers))
    return execute(plan.actions, observers), {name: buffer.array for name, buffer in plan.buffers.items()}
