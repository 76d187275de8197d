"""Wraps a few lines of PTX in a kernel that has what most tests need."""

import numpy as np

import ptxsim

# %r0 is the thread's index in its block and %r1 the block's. %r2 points to the thread's word of `tile`,
# %rd1 and %rd2 point to `x` and `y`, and %rd3 and %rd4 to the thread's own word of each.
_KERNEL = """\
.version 8.5
.target sm_90a
.address_size 64
{declarations}
.visible .entry k(.param .u64 x, .param .u64 y)
{{
.reg .pred %p<8>;
.reg .b16 %h<8>;
.reg .b32 %r<32>;
.reg .b64 %rd<16>;
.shared .align 16 .u32 tile[128];
.shared .align 8 .u32 flag[4];
ld.param.u64 %rd1, [x];
ld.param.u64 %rd2, [y];
mov.u32 %r0, %tid.x;
mov.u32 %r1, %ctaid.x;
mov.u32 %r2, tile;
mad.lo.u32 %r2, %r0, 4, %r2;
mov.u32 %r3, %ntid.x;
mad.lo.u32 %r3, %r1, %r3, %r0;
mad.wide.u32 %rd3, %r3, 4, %rd1;
mad.wide.u32 %rd4, %r3, 4, %rd2;
{body}
ret;
}}
"""
WORDS = 256


class Snippet:
    def __init__(self, body, declarations=""):
        self.text = _KERNEL.format(body=body, declarations=declarations)
        self.x = np.arange(1, WORDS + 1, dtype=np.uint32)
        self.y = np.zeros(WORDS, np.uint32)

    def line(self, marker):
        (number,) = [number for number, line in enumerate(self.text.split("\n"), 1) if marker in line]
        return number

    def launch(self, grid=1, block=64, **options):
        return ptxsim.loads(self.text).launch("k", grid=grid, block=block, args=[self.x, self.y], **options)
