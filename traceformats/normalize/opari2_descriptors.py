"""OPARI2's region descriptors: `LEN*regionType=T*sscl=PATH:a:b*escl=PATH:c:d*key=value**`.

They are handled as bytes, since their lengths count bytes and Fortran cuts them at any byte.
"""

import re

from traceformats.normalize.edits import Edit, Problem, Result

_NEWLINE = r"(?:\r\n|\r|\n)"
_C_DEFINITION = re.compile(r'#(?<![^\r\n\ufeff].)define (?P<name>opari2_ctc_\d+) "(?P<rest>[^\r\n]*)')
_FORTRAN_DEFINITION = re.compile(
    rf"""CHARACTER (?:\ \(LEN=|\*) (?P<length>\d+)
    (?P<middle>
        (?: \),\ parameter\ ::\ (?P<modern>opari2_ctc_\d+)\ =
          | \ (?P<old>opari2_ctc_\d+) [ \t]*{_NEWLINE} \ +PARAMETER\ \((?P=old)= )
        (?P<free>&?) [ \t]* (?P<newline>{_NEWLINE}) (?P<indent>\ {{5}}[ &]) "
    )""",
    re.VERBOSE,
)
_PIECE = re.compile(rf'([^\r\n]*)"(?:(?P<more>//&?[ \t]*{_NEWLINE} {{5}}[ &]")|(?=\)?[ \t]*(?:[\r\n]|\Z)))')

# A path may hold `:` and `*`, and a value `/`, so a path ends only where a key or the end follows.
_DESCRIPTOR = re.compile(
    rb"(?P<length>\d{1,9})(?P<type>\*regionType=\w+\*sscl=)(?>(?P<start>.*?:\d+:\d+)\*escl=)"
    rb"(?>(?P<end>.*?:\d+:\d+)(?=\*\w+=|\*\*\Z))(?P<rest>\*(?:\w+=[^*]*+\*)*+\*)"
)
_LONGEST_DESCRIPTOR = 1 << 14

_FIRST_PIECE = 57
_FIXED_FORM_PIECE = 57
_FREE_FORM_PIECE = 56


class _Malformed(Exception):
    pass


def normalize(text: str) -> Result:
    edits, problems = [], []
    for pattern, rewrite in ((_C_DEFINITION, _c), (_FORTRAN_DEFINITION, _fortran)):
        for definition in pattern.finditer(text):
            try:
                edit = rewrite(definition)
            except _Malformed as why:
                name = re.findall(r"opari2_ctc_\d+", definition[0])[0]
                problems.append(Problem(definition.start(), f"{name} {why}, and keeps its paths"))
                continue
            if text[edit.start : edit.end] != edit.text:
                edits.append(edit)
    return Result(sorted(edits), sorted(problems))


def _c(definition: re.Match[str]) -> Edit:
    descriptor, quote, _ = definition["rest"].rpartition('**"')
    if not quote:
        raise _Malformed("is cut short")
    start = definition.start("rest")
    return Edit(start, start + len(descriptor) + 2, _text(_without_folders(_bytes(descriptor + "**"))))


def _fortran(definition: re.Match[str]) -> Edit:
    """One edit for the declared length and the text, so that a selection takes both or neither."""
    pieces, position = [], definition.end()
    while True:
        if not (piece := _PIECE.match(definition.string, position)):
            raise _Malformed("is cut short")
        pieces.append(piece[1])
        position = piece.end()
        if not piece["more"]:
            break
    descriptor = _without_folders(_bytes("".join(pieces)))
    free = definition["free"]
    joint = f'"//{free}{definition["newline"]}{definition["indent"]}"'
    size = _FREE_FORM_PIECE if free else _FIXED_FORM_PIECE
    later = (descriptor[start : start + size] for start in range(_FIRST_PIECE, len(descriptor), size))
    body = joint.join(map(_text, [descriptor[:_FIRST_PIECE], *later]))
    return Edit(definition.start("length"), position, f'{len(descriptor) + 2}{definition["middle"]}{body}"')


def _without_folders(descriptor: bytes) -> bytes:
    parts = _DESCRIPTOR.fullmatch(descriptor) if len(descriptor) <= _LONGEST_DESCRIPTOR else None
    if not parts:
        raise _Malformed("is no region descriptor")
    body = parts["type"] + _base_name(parts["start"]) + b"*escl=" + _base_name(parts["end"]) + parts["rest"]
    # An editor repairs a character that was cut in two, which shows in the length.
    if not body.isascii() and int(parts["length"]) != 2 + len(descriptor) - parts.end("length"):
        raise _Malformed("lost bytes when the file was decoded")
    return b"%d%b" % (2 + len(body), body)


def _base_name(path: bytes) -> bytes:
    return path.rpartition(b"/")[2]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
