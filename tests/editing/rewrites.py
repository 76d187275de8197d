"""Each rewrite as a function of text, and ptxas's machine code to judge them by."""

import re
import struct
import subprocess

from ptxsim.checker.document import Document
from ptxsim.checker.model.module import Span
from ptxsim.editing.formatting import format_lines
from ptxsim.editing.names import name_at, referring_tokens
from ptxsim.editing.normalizing import normalize
from ptxsim.editing.renaming import CannotRename, rename
from tests.checker.programs import replace
from tests.tools import program
from traceformats.normalize import apply_edits


def formatted(text):
    module = Document(text).module
    return "\n".join(line for _, line in format_lines(module, range(len(module.source.lines))))


def normalized(text):
    return apply_edits(text, normalize(text))


def renamed(text, random, count=6):
    """Renames registers, labels and parameters at random. Returns the text, and how many it renamed."""
    document, done = Document(text), 0
    for number in range(count):
        uses = [
            Span(unit, index, token, token + 1)
            for unit in document.module.units
            for index, statement in enumerate(unit.statements)
            if statement.shape.kind == "instruction"
            for token in referring_tokens(statement)
        ]
        name = name_at(random.choice(uses)) if uses else None
        if name and (name.symbol.kind.category in ("register", "label") or name.symbol.kind.space == "param"):
            try:
                edits = sorted(rename(name, f"renamed_{number}"), reverse=True)
            except CannotRename:
                continue
            for edit in edits:
                replace(document, *edit)
            done += 1
    return "\n".join(document.lines), done


def compiled(folder, source, *flags):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "sum.cu").write_text(source)
    command = [program("nvcc"), "-ptx", "-arch=sm_80", *flags, folder / "sum.cu", "-o", folder / "sum.ptx"]
    subprocess.run(command, check=True)
    return (folder / "sum.ptx").read_text()


def machine_code(text, folder, *flags):
    """The code and constants of each function, by section name. None if ptxas refuses the text."""
    target = re.search(r"^\s*\.target\s+(?:sm|compute)_(\d+)([af]?)", text, re.MULTILINE)
    arch = f"sm_{max(int(target[1]), 75)}{target[2]}" if target else "sm_75"
    cubin = folder / "out.cubin"
    command = [program("ptxas", oldest=(13, 0)), f"-arch={arch}", *flags, "-o", cubin, "-"]
    if subprocess.run(command, input=text.encode(), capture_output=True).returncode:
        return None
    elf = cubin.read_bytes()
    [table], (size, count, names) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<HHH", elf, 0x3A)
    sections = [struct.unpack_from("<I20xQQ", elf, table + size * at) for at in range(count)]
    strings = elf[sections[names][1] :]
    named = {
        strings[name : strings.index(0, name)]: elf[start : start + length]
        for name, start, length in sections
    }
    return {
        name: code
        for name, code in named.items()
        if name.startswith((b".text.", b".nv.constant", b".nv.global.init"))
    }
