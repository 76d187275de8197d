"""What each directive says, and the version and target that it needs."""

from typing import NamedTuple


class Directive(NamedTuple):
    section: str  # the anchor in NVIDIA's manual
    gate: str
    summary: str


# By the manual's section, where `{}` is the directive's name: the name, its gate, and what it says.
_SECTIONS = {
    "ptx-module-directives-{}": (
        ("version", "", "The PTX version that the file is written in. It comes first."),
        (
            "target",
            "",
            "The architecture that the file is for, which decides the instructions it may use. "
            "It also runs on later ones, unless the name ends in `a`; with `f`, on those of its family.",
        ),
        ("address_size", "2.3", "The width of addresses, 32 or 64 bits."),
    ),
    "kernel-and-function-directives-{}": (
        ("entry", "", "A kernel: a function that the host can launch."),
        ("func", "", "A function that device code can call."),
        ("alias", "6.3/sm_30", "Gives a function a second name."),
    ),
    "control-flow-directives-{}": (
        ("branchtargets", "6.0/sm_30", "The labels that a `brx.idx` chooses from."),
        ("calltargets", "2.1/sm_20", "The functions that an indirect call may reach."),
        ("callprototype", "2.1/sm_20", "The parameters and results of an indirect call."),
    ),
    "performance-tuning-directives-{}": (
        ("maxnreg", "1.3", "The most registers that a thread of this kernel may use."),
        ("maxntid", "1.3", "The largest block that this kernel may be launched with."),
        ("reqntid", "2.1", "The only block shape that this kernel may be launched with."),
        ("minnctapersm", "2.0", "Asks that at least this many blocks fit on a multiprocessor."),
        ("maxnctapersm", "1.3/<2.1", "The older name of `.minnctapersm`."),
        ("noreturn", "6.4/sm_30", "The function never returns to its caller."),
        ("pragma", "2.0", 'A hint to the assembler, such as `"nounroll"`.'),
        ("abi_preserve", "9.0/sm_80", "How many general registers the function keeps for its callers."),
        (
            "abi_preserve_control",
            "9.0/sm_80",
            "How many control registers the function keeps for its callers.",
        ),
        ("minperctamemory", "9.4/sm_80", "The global memory that each block needs for itself, in bytes."),
    ),
    "debugging-directives-{}": (
        ("section", "2.0", "A block of DWARF debugging data."),
        ("file", "", "Gives a source file the number that `.loc` refers to it by."),
        ("loc", "", "The source file, line and column of the instructions that follow."),
        ("loc_intermediate", "9.4", "The place in intermediate code of the instructions that follow."),
        (
            "nv_intermediate_source_section",
            "9.4",
            "The intermediate code that `.loc_intermediate` refers to.",
        ),
    ),
    "linking-directives-{}": (
        ("extern", "", "Defined in another module; for a shared array, sized by the launch."),
        ("visible", "", "Other modules and the host can refer to this name."),
        ("weak", "3.1", "Visible, but another module's definition may take its place."),
        (
            "common",
            "5.0",
            "Visible, and merged with other modules' variables of this name; the largest wins.",
        ),
    ),
    "cluster-dimension-directives-{}": (
        ("reqnctapercluster", "7.8/sm_90", "The cluster's shape, in blocks."),
        ("explicitcluster", "7.8/sm_90", "The launch must state a cluster shape."),
        ("maxclusterrank", "7.8/sm_90", "The most blocks that a cluster may have."),
    ),
    "miscellaneous-directives-{}": (
        ("blocksareclusters", "9.0/sm_90", "The launch's grid counts clusters rather than blocks."),
        ("language", "9.2", "The source language that the function was compiled from."),
    ),
    "directives": (
        ("metadata_section", "", "Numbered records for tools, such as the events of `trace.mark`."),
        ("metadata_domain", "9.5/sm_107f", "What the records are for; 1 is `trace.mark`."),
    ),
    "register-state-space": (
        ("reg", "", "Registers, private to each thread. `%r<4>` declares `%r0` to `%r3`."),
    ),
    "special-register-state-space": (("sreg", "", "The predefined read-only registers, such as `%tid`."),),
    "constant-state-space": (
        ("const", "", "Memory that the host fills and kernels only read; 64 KB in all."),
    ),
    "global-state-space": (("global", "", "Device memory, seen by every thread and kept between launches."),),
    "local-state-space": (("local", "", "Memory private to each thread, on its stack."),),
    "parameter-state-space": (("param", "", "An argument or result of a kernel or function."),),
    "shared-state-space": (("shared", "", "Fast memory that the threads of one block share."),),
    "texture-state-space-deprecated": (("tex", "", "The older way to declare a texture; see `.texref`."),),
    "texture-sampler-and-surface-types": (
        ("texref", "1.5", "A handle to a texture."),
        ("samplerref", "1.5", "A handle to the settings with which a texture is sampled."),
        ("surfref", "1.5", "A handle to a surface."),
    ),
    "alignment": (("align", "", "The address is a multiple of this many bytes."),),
    "kernel-parameter-attribute-ptr": (
        ("ptr", "2.2", "The parameter is a pointer, to this space and alignment."),
    ),
    "variable-and-function-attribute-directive-attribute": (
        ("attribute", "4.0", "Marks a name as `.managed` or `.unified`."),
        ("managed", "4.0/sm_30", "The host can reach this variable directly."),
        ("unified", "8.0/sm_90", "The name has the same address on the host and on every device."),
    ),
}
DIRECTIVES = {
    name: Directive(section.format(name.replace("_", "-")), gate, summary)
    for section, rows in _SECTIONS.items()
    for name, gate, summary in rows
}


def gate_of(name: str) -> str:
    """Empty for a directive that every PTX has."""
    directive = DIRECTIVES.get(name.removeprefix("."))
    return directive.gate if directive else ""
