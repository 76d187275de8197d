"""Small programs for tests, and what ptxas says of them."""

import os
import re
import subprocess

from ptxsim.checker.document import Document
from ptxsim.syntax.source import shared_ends, split_lines
from tests.tools import program

PRELUDE = """\
.global .u32 g, table[4];
.visible .entry k(.param .u64 out)
{
.reg .pred %p<3>; .reg .b32 %r<8>; .reg .b64 %rd<6>; .reg .f32 %f<4>;
ld.param.u64 %rd1, [out]; mov.u32 %r1, %tid.x; setp.eq.u64 %p2, %rd1, 0;
"""


def module(text, version="8.0", target="sm_80"):
    size = ".address_size 64\n" if version >= "2.3" else ""
    return f".version {version}\n.target {target}\n{size}{text}\n"


def kernel(body, version="8.0", target="sm_80"):
    """On entry `%rd1` holds a pointer, `%r1` the thread index and `%p2` the same value in every thread."""
    return module(f"{PRELUDE}{body}\nret;\n}}", version, target)


def example(rule):
    if rule.example.startswith(".version"):
        return f"{rule.example}\n"
    return (module if re.search(r"\.(entry|func) ", rule.example) else kernel)(rule.example)


def codes(text):
    return [diagnostic.code for diagnostic in Document(text).diagnostics()]


def replace(document, where, text):
    """A position past the end of its line, or of the file, means that end."""
    lines = document.lines
    ends = (
        (max(line - 1, 0), max(column - 1, 0)) if line <= len(lines) else (len(lines) - 1, len(lines[-1]))
        for line, column in (where[:2], where[2:])
    )
    (line, column), (end_line, end_column) = sorted(ends)
    changed = lines[line][:column] + text + lines[end_line][end_column:]
    document.replace_lines(line + 1, end_line + 2, split_lines(changed))


def set_text(document, text):
    """Replaces only the lines that differ, as the language server does."""
    lines = split_lines(text)
    before, after = shared_ends(document.lines, lines)
    document.replace_lines(before + 1, len(document.lines) - after + 1, lines[before : len(lines) - after])


def fixed(text, fix):
    document = Document(text)
    for edit in sorted(fix.edits, reverse=True):
        replace(document, edit.range, edit.text)
    return "\n".join(document.lines)


def assembles(text):
    found = re.search(r"\.target\s+sm_(\d+)([af]?)", text)
    arch = found[1] + found[2] if found and int(found[1]) >= 75 and found[1] != "81" else "75"
    command = [program("ptxas"), f"-arch=sm_{arch}", "-O0", "-o", os.devnull, "-"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=False).returncode == 0
