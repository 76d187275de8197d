"""Kernel names in ATP, CSV, JSON and logs."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.symbols.names import mangled_names
from tests.tools import samples
from traceformats.normalize import apply_edits
from warplens.normalizing import KINDS, recognize

K = "k(int, float)"


def normalized(kind, text, short=False):
    return apply_edits(text, KINDS[kind].normalize(text, short).edits)


def atp(*names, newline="\n"):
    rows = [f"{name}   0x1000 100 200 gfx803 {{42}} 0 0" for name in names]
    lines = [
        "TraceFileVersion=3.2",
        "=====hsa API Trace Output=====",
        "0 __cxxamp_trampoline grid_launch_parm",
        "_Z1kif = lookup ( name=_Z1kif )",
        "=====hsa Kernel Timestamp Output=====",
        str(len(rows)),
        *rows,
        "=====Perfmarker Output=====",
        "_Z1kif 100",
    ]
    return newline.join(lines)


def hip(inner):
    functor = f"{inner}_functor"
    return f"ZN12_GLOBAL__N_1{len(functor)}{functor}19__cxxamp_trampolineEiiiiiiPf"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "names",
    [
        {hip("_Z4fillIRiEv16grid_launch_parmT_"): "fill<int&>"},
        {"ZZdv1MS_EN3_EC__719__cxxamp_trampolineEPfi": "operator/"},
        {"_" + hip("_Z1k16grid_launch_parm"): "k"},
        {"_Z1ai": "a(int)", "_Z1aii": "a(int&comma;&nbsp;int)"},
        {hip("_Z15my_functor_init16grid_launch_parm"): "my_functor_init"},
        {hip("_Z1kIfjEv16grid_launch_parm"): "k<float&comma;&nbsp;unsigned&nbsp;int>"},
        {"ZN3MapIjfE19__cxxamp_trampolineEPfi": "Map<unsigned&nbsp;int&comma;&nbsp;float>"},
        {"ZZN12_GLOBAL__N_11kEiEN3_EC__919__cxxamp_trampolineEv": "(anonymous&nbsp;namespace)::k"},
        {"ZZ9a_EC_testiEN3_EC__019__cxxamp_trampolineEv": "a_EC_test"},
        {"k<1&comma;&nbsp2>": "k<1&comma;&nbsp2>", "_Z1kILi1ELi2EEvi": "k<1&comma;&nbsp;2>(int)"},
        {name: name for name in ("Zebra", "Zadd", "ZNORM.kd", "plain.kd", "<UnknownKernelName>", "_Z9cut")},
    ],
    ids=lambda names: next(iter(names.values())),
)
def test_atp_changes_only_the_first_field_of_kernel_rows(names, newline):
    text = atp(*names, newline=newline)
    assert recognize(text).name == "atp"
    assert normalized("atp", text) == atp(*names.values(), newline=newline)


def test_atp_from_codexl_with_two_sections_and_no_last_line_ending():
    section = "=====CodeXL hsa Kernel Timestamp Output=====\n\n1\n{} 0x1"
    text = f"\ufeffTraceFileVersion=3.1\n{section}\n{section}"
    assert recognize(text).name == "atp"
    assert normalized("atp", text.format("Z1ai", "Z1af")) == text.format("a(int)", "a(float)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Name,Calls\n_Z1kif,1\n", f'Name,Calls\n"{K}",1\n'),
        ('"Name","Calls"\r\n"_Z1kif.kd",1', f'"Name","Calls"\r\n"{K}",1'),
        ("\ufeffName;Mean\n_Z1kif;1,5\n", f"\ufeffName;Mean\n{K};1,5\n"),
        ("Name\tCalls\n_Z1kif\t1\n", f"Name\tCalls\n{K}\t1\n"),
        ("Name|Calls\n_Zor1AS_|1\n", 'Name|Calls\n"operator|(A, A)"|1\n'),
        ('Name;b\n_Z1kif;",\n,\n,"\n', f'Name;b\n{K};",\n,\n,"\n'),
        ("Run 1, a\nOn 2, b\nName;Calls\n_Z1kif;1,5\n", f"Run 1, a\nOn 2, b\nName;Calls\n{K};1,5\n"),
        ("Name\n_Z1kif\n", f'Name\n"{K}"\n'),
        ("Run 3; warm\n\nId,Kernel_Name\n1,_Z1kif\n,\n", f'Run 3; warm\n\nId,Kernel_Name\n1,"{K}"\n,\n'),
        ("a,b\n1,_Z1kif then _Z1gv\n", f'a,b\n1,"{K} then g()"\n'),
        ('Name,Note\n_Zli2_xy,5" _Z1kif\n', f'Name,Note\n"operator"""" _x(unsigned long long)","5"" {K}"\n'),
        ('Note,Name\n"a,\n""b"", _Z1kif",_Z1kif\n', f'Note,Name\n"a,\n""b"", {K}","{K}"\n'),
        ('Note,Name\n"a "b" c",_Z1kif\n', f'Note,Name\n"a "b" c","{K}"\n'),
        ('Id, Name\n1, "_Z1kif"\n', f'Id, Name\n1, "{K}"\n'),
        ("Name,Note\n_Z1gv,\udcff\n", "Name,Note\ng(),\udcff\n"),
    ],
)
def test_csv_as_people_save_it(text, expected):
    assert recognize(text).name == "csv"
    assert normalized("csv", text) == expected


def test_any_csv_that_the_readers_know_is_csv():
    assert recognize("Direction,Source_Agent_Id,Start_Timestamp,End_Timestamp,\n").name == "csv"


def test_csv_cut_inside_a_quote_is_reported():
    text = 'Name,Calls\n_Z1gv,1\n"_Z1kif'
    edits, [problem] = KINDS["csv"].normalize(text, False)
    assert apply_edits(text, edits) == 'Name,Calls\ng(),1\n"_Z1kif'
    assert "never closed" in problem.message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"name" : "_Z1kif", "ts": 1.10}', f'{{"name" : "{K}", "ts": 1.10}}'),
        ('// run 2\n[\n "_Zli2_xy"]', '// run 2\n[\n "operator\\"\\" _x(unsigned long long)"]'),
        (
            ',{"name":"pkg\\m \udcff"},{"name":"_Z1kif","ts":',
            f',{{"name":"pkg\\m \udcff"}},{{"name":"{K}","ts":',
        ),
        (
            '\ufeff{"traceEvents":[{},{"a":"x\\n_Z1kif"}]}',
            f'\ufeff{{"traceEvents":[{{}},{{"a":"x\\n{K}"}}]}}',
        ),
    ],
)
def test_json_is_not_reformatted_and_need_not_be_valid(text, expected):
    assert recognize(text).name == "json"
    assert normalized("json", text) == expected


@pytest.mark.parametrize(
    ("kind", "text"), [("csv", 'Name,Calls\nk,1\n"{}",1\n'), ("json", '[{{"name":"k"}},{{"name":"{}"}}]')]
)
def test_a_short_name_avoids_a_kernel_that_is_readable_already(kind, text):
    assert normalized(kind, text.format("_Z1kif"), short=True) == text.format(K)
    assert normalized(kind, text.format("_Z1gif"), short=True) == text.format("g")


@pytest.mark.parametrize("other", ["_Z1kif.kd", K])
def test_json_keys_never_merge(other):
    text = json.dumps({"_Z1kif": 1, other: 2, "_Z1gv": "_Z1kif"})
    assert json.loads(twice("json", text, False)) == {"_Z1kif": 1, other: 2, "g()": K}
    assert "would equal another" in KINDS["json"].normalize(text, False).problems[0].message


def test_a_truncated_name_is_left_and_reported_once():
    edits, [problem] = KINDS["log"].normalize("a _ZN2ns4gemmIfL b _ZN2ns4gemmIfL _ZERO", False)
    assert edits == []
    assert problem.offset == 2
    assert "cut short" in problem.message


@pytest.mark.parametrize(
    "text",
    [
        "Launching _Z1kif\n",
        "[INFO] start, warm\n[INFO] _Z1kif, done\n",
        "Hello, world\nBye, _Z1kif\n",
        '"_Z1kif", he said\n',
        "#include <a.h>\nenum {\nid, name, kind,\n};\n",
    ],
)
def test_other_text_is_of_no_kind(text):
    assert recognize(text) is None


def test_rocprofv2s_console_is_a_log():
    line = "Domain(HIP_API_DOMAIN), Function(hipLaunchKernel), Kernel_Name(_Z1kif), Start_Timestamp(1)\n"
    assert recognize(line * 3).name == "log"


def test_ptx_under_a_comment_that_looks_like_a_header():
    assert recognize("// Name, Calls\n.version 8.0\n.entry _Z1kif(\n").name == "ptx"


@pytest.mark.parametrize("suffix", ["", ".kd", " [clone .kd]", " (.kd)"])
@pytest.mark.parametrize(("kind", "row"), [("csv", '"{}",1\n'), ("json", '{{"name": "{}"}}\n')])
def test_short_names_neither_split_nor_merge_kernels_that_are_readable_already(kind, row, suffix):
    def shortened(readable):
        return normalized(kind, "Name,Calls\n" + row.format("_Z1kif") + row.format(readable + suffix), True)

    assert row.format(K) + row.format(K + suffix) in shortened(K)
    assert row.format(K) + row.format("k" + suffix) in shortened("k")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_profilers_log_is_recognised_with_any_line_end(newline):
    assert recognize(f"starting{newline}1000200:1000900 0:1 _Z1ki:3:5{newline}").name == "log"


def test_real_traces_are_recognised_and_keep_their_shape():
    kinds = {".csv": "csv", ".json": "json", ".txt": "log"}
    paths = [
        path for path in samples().rglob("*") if path.suffix in kinds and path.parent.name != "rocprof-v2"
    ]
    changed = 0
    for path in [*paths, *samples().glob("rocprof-v2/*.csv")]:
        text = path.read_bytes().decode(errors="surrogateescape")
        assert recognize(text, path.name).name == kinds[path.suffix], path
        result = normalized(kinds[path.suffix], text)
        if result != text:
            changed += 1
            assert _shape(json.loads(result)) == _shape(json.loads(text))
            assert '"_Z' not in result
    assert changed


def _shape(value):
    if isinstance(value, dict):
        return {key: _shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_shape(item) for item in value]
    return str if isinstance(value, str) else value


noise = st.text('ab1 ,;"\\\n\té', max_size=6)
cells = mangled_names | noise | st.tuples(noise, mangled_names, noise).map(" ".join)
newlines = st.sampled_from(["\n", "\r\n"])


def twice(kind, text, short):
    once = normalized(kind, text, short)
    assert normalized(kind, once, short) == once
    return once


def assert_distinct(before, after):
    kernels = {}
    for old, new in zip(before, after, strict=True):
        if old != new:
            kernels.setdefault(new, set()).add(old.removesuffix(".kd").lstrip("_"))
    assert all(len(group) == 1 for group in kernels.values())


@given(st.lists(mangled_names), newlines)
def test_atp_keeps_rows_and_columns(names, newline):
    text = atp(*names, newline=newline)
    before, after = (
        [line.split(" ") for line in each.split(newline)] for each in (text, twice("atp", text, True))
    )
    assert [row[1:] for row in after] == [row[1:] for row in before]
    assert_distinct([row[0] for row in before], [row[0] for row in after])


@given(
    st.lists(st.tuples(mangled_names, cells, st.integers().map(str))),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    newlines,
    st.booleans(),
)
def test_csv_keeps_rows_and_columns(rows, delimiter, quoting, newline, short):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=delimiter, quoting=quoting, lineterminator=newline)
    writer.writerows([("Name", "Note", "Time"), *rows])
    result = io.StringIO(twice("csv", file.getvalue(), short), newline="")
    _, *after = csv.reader(result, delimiter=delimiter, strict=True)
    assert [row[2:] for row in after] == [[row[2]] for row in rows]
    assert_distinct([row[0] for row in rows], [row[0] for row in after])
    if not short:
        # The cells are what they would be with no escaping in the way.
        plain = normalized("log", "\0".join(cell for row in rows for cell in row))
        assert "\0".join(cell for row in after for cell in row) == plain


@given(
    st.lists(st.fixed_dictionaries({"name": mangled_names, "note": cells, "ts": st.integers()})),
    st.booleans(),
)
def test_json_keeps_its_structure(events, short):
    after = json.loads(twice("json", json.dumps(events), short))
    assert _shape(after) == _shape(events)
    assert_distinct([event["name"] for event in events], [event["name"] for event in after])


@given(
    st.lists(mangled_names | st.sampled_from([" ", "\n", "\r\n", ".", "$", "_", "\udcff", "."])),
    st.booleans(),
)
def test_a_log_keeps_its_lines(pieces, short):
    text = "".join(pieces)
    assert [char for char in twice("log", text, short) if char in "\r\n\udcff"] == [
        char for char in text if char in "\r\n\udcff"
    ]
