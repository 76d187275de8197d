import json
import re
import struct

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ptxsim import LaunchError
from ptxsim.engine.codegen.hooks import Mode
from ptxsim.launch.files.contents import build
from ptxsim.launch.files.plan import Plan
from ptxsim.launch.files.reading import from_configuration, parse_json, read_launch_file
from ptxsim.launch.files.schema import Contents
from tests.launch.json_schema import PUBLISHED, launch_schema
from tests.launch.kernels import HEADER, INCREMENT, echo, kernel, run_file, write

VARIABLES = (
    ".global .f32 scale; .const .align 4 .b8 table[16]; .global .s32 numbers[4] = {9, 9, 9, 9};\n"
    ".global .u64 where; .global .u32 _ZN2ns5countE;\n"
)
PROGRAM = HEADER + VARIABLES + INCREMENT
VALIDATOR = jsonschema.Draft7Validator(launch_schema())


def results(folder, text=PROGRAM, **keys):
    """Every launch that these tests expect to run also fits the published schema."""
    path = write(folder, text, **keys)
    VALIDATOR.validate(json.loads(path.read_text()))
    report, buffers = run_file(path)
    assert report.findings == []
    return buffers


def buffer(folder, **keys):
    return results(folder, buffers=[{"name": "x", **keys}], steps=[])["x"]


def ints(name, count=4, **keys):
    return {"name": name, "type": "s32", "count": count, **keys}


def test_the_published_schema_is_current():
    jsonschema.Draft7Validator.check_schema(launch_schema())
    assert json.loads(PUBLISHED.read_text()) == launch_schema(), "run python -m tests.launch.json_schema"


@pytest.mark.parametrize(
    "keys", [{"gird": 1}, {"args": [{"f33": 1}]}, {"args": [ints("x", cuont=1)]}, {"steps": [{"copy": "x"}]}]
)
def test_the_schema_refuses_a_slip(keys):
    assert not VALIDATOR.is_valid({"program": "k.ptx", **keys})


_TRICKY = st.text(alphabet='/*,]}"\\ \na', max_size=8)
_JSON = st.recursive(_TRICKY | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(_TRICKY, inner))


@given(_JSON, st.sampled_from(['// "a, ]', "/* ] // */", '/**/ /* " \n */', ""]))
def test_comments_and_trailing_commas_change_nothing(value, comment):
    lines = json.dumps(value, indent=0).split("\n")
    for number, line in enumerate(lines[1:]):
        lines[number] += "," * line.startswith(("]", "}"))
    assert parse_json(f" {comment}\n".join([*lines, ""])) == value


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_save_it(tmp_path, encoding):
    path = tmp_path / "k.json"
    path.write_text('// é\n{\n"program": "ü.ptx", // why\n"grid": [2.0,],\n}\n', encoding, newline="\r\n")
    launch = read_launch_file(path)
    assert (launch.program, launch.spec.grid) == (tmp_path / "ü.ptx", [2])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{\n/* a\n*/ "program": k.ptx}', "k.json:3:15: not valid JSON"),
        ("", "not valid JSON"),
        ('{"program": "k.ptx", "args": [,]}', "not valid JSON"),
        ('{"program": "k.ptx"} /* ', "never ends"),
        ('{"\\ud800": 1}', "surrogates"),
        ("[]", "one JSON object"),
        ("{}", "a key `program`"),
        ('{"program": "a", "program": "b"}', "given twice"),
        ('{"version": 2, "novelty": 1}', "needs a newer warplens"),
        ('{"version": "0.2.0", "configurations": []}', "debug configurations"),
        ('{"program": "a", "args": ' + "[" * 100 + "]" * 100 + "}", "nested"),
        ("[" * 100_000, "nested"),
        ('{"program": "missing.ptx"}', "missing.ptx: No such file"),
        ('{"program": "a\\u0000"}', "cannot read"),
    ],
    ids=lambda value: value[:20],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, words):
    (tmp_path / "k.json").write_text(text)
    with pytest.raises(LaunchError, match=re.escape(words)):
        run_file(tmp_path / "k.json")


def alone(**keys):
    return {"args": [{"name": "x", **keys}, 0]}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sharedbytes": 1}, "unknown key `sharedbytes`; did you mean `sharedBytes`?"),
        ({"grid": "four"}, "grid: expected `integer | array`, got `string`"),
        ({"buffers": [ints("x", inti=1)]}, "buffers[0]: unknown key `inti`; did you mean `init`?"),
        ({"buffers": [ints("../x")]}, "buffers[0].name: a name must be an identifier"),
        ({"buffers": [ints("x\n")]}, "must be an identifier"),
        ({"nvccFlags": ["-G"]}, "PTX already"),
        ({"steps": [], "grid": 1}, "`grid` belongs in the step"),
        ({"steps": [{"args": [0, {"u32": -1}]}]}, "steps[0].args[1]: -1 does not fit in `.u32`"),
        ({"steps": [{"args": [0]}]}, "steps[0]: the kernel takes 2 arguments (.u64, .u64)"),
        ({"steps": [{"copy": ints("a"), "to": ints("b", 3)}]}, "bytes 0 to 16 are not inside `b`"),
        ({"steps": [{"fill": ints("a"), "count": 5}]}, "not inside `a`"),
        ({"steps": [{"fill": "table", "value": 1}]}, "does not tell what it holds"),
        ({"steps": [{"fill": "nothing"}]}, "no buffer or variable is named `nothing`"),
        ({"args": [2**53 + 1, 0]}, "past 2^53"),
        ({"args": [1e18, 0]}, "past 2^53"),
        ({"args": [{"u64": 2**60}, 0]}, "past 2^53"),
        ({"args": [{"f64": "0x10"}, 0]}, "a value or its bits"),
        ({"args": [{"u32": 1}, 0]}, "the number has 4 bytes"),
        ({"args": [{"type": "f32", "count": 1}, 0]}, "needs a `name`"),
        ({"args": ["0xff", 0]}, "a number in quotes needs a type"),
        ({"args": [None, 0]}, "args[0]: expected a number"),
        ({"args": [{"struct": [1]}, 0]}, "must state their types"),
        ({"args": [ints("x"), ints("x")]}, 'write "x" alone'),
        (alone(type="float", count=1), "args[0].type: 'float' is not one of the types"),
        (alone(count=1), "give the elements' `type`"),
        (alone(type="u8"), "give a `count`"),
        (alone(type="u8", count=-1), "args[0].count: expected `integer` >= 0"),
        (alone(type="f64", count=2**40), "a buffer's limit"),
        (alone(type="u8", count=3, init=[1, 2]), "`count` gives 3 elements, but `init` gives 2"),
        (alone(type="u8", count=3, init=256), "args[0].init: 256 does not fit"),
        (alone(type="u8", count=3, init="ones"), "neither a number nor one of zeros"),
        (alone(type="u8", count=3, init="random", range=[0, 257]), "256 does not fit"),
        (alone(type="u8", count=3, seed=1), "go with"),
        (alone(holds=["x"]), "args[0].holds[0]: no buffer or variable is named `x`"),
        (alone(holds=[ints("x")]), "holds another buffer of that name"),
        (alone(holds=[], count=2), "takes no other key"),
        (alone(file="missing.npy"), "missing.npy: No such file"),
        (alone(file="k.ptx"), "not in NumPy's .npy format"),
        ({"globals": {"scael": 1}}, "no `.global` or `.const` variable `scael`"),
        ({"globals": {"table": [1.5]}}, "does not tell what it holds"),
        ({"globals": {"numbers": [1] * 5}}, "globals.numbers: the value has 20 bytes"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(tmp_path, keys, words):
    with pytest.raises(LaunchError, match=re.escape(words)):
        run_file(write(tmp_path, PROGRAM, **keys))


_KEYS = "name type count shape init seed range file buffer offset struct align bytes tensorMap box strides"
_WORDS = st.sampled_from(
    f"{_KEYS} holds f32 u8 bf16 b64 x table numbers iota random copy to fill value args".split()
)
_WILD = st.recursive(
    _WORDS | st.sampled_from([None, True, 0, 1, 16, -1, 0.5, 2**70, 1e300, "", "nan"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=8,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write(tmp_path_factory.mktemp("wild"), PROGRAM).parent


@given(_WILD, st.integers(0, 3))
def test_any_value_gives_a_plan_or_a_refusal(folder, value, place):
    keys = [{"args": [value, 0]}, {"steps": [value]}, {"globals": {"numbers": value}, "steps": []}]
    keys.append({"args": [ints("y") | value if isinstance(value, dict) else value, "x"]})
    configuration = {"program": "k.ptx", "cwd": str(folder), "buffers": [ints("x", 16)], **keys[place]}
    try:
        assert "x" in Plan(from_configuration(configuration), Mode()).buffers
    except LaunchError as error:
        assert re.match(r"(args|steps|globals)\b", str(error))


def test_initial_values(tmp_path):
    assert buffer(tmp_path, type="f16", count=3).tolist() == [0, 0, 0]
    assert buffer(tmp_path, type="s64", shape=[2, 2], init="iota").tolist() == [[0, 1], [2, 3]]
    assert buffer(tmp_path, type="f32", count=70_000, init="iota").tolist() == list(range(70_000))
    assert buffer(tmp_path, type="bf16", count=2, init=1.5).tobytes() == b"\xc0\x3f" * 2
    assert buffer(tmp_path, type="f32", init=[1, "-inf", 10**20]).tobytes() == struct.pack(
        "3f", 1, -np.inf, 1e20
    )
    assert buffer(tmp_path, type="u64", init=["0xffffffffffffffff"]).tolist() == [2**64 - 1]
    assert buffer(tmp_path, type="u8", count=0).tolist() == []


def test_random_values_are_those_of_splitmix64(tmp_path):
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # for this seed
    keys = {"count": 3, "init": "random", "seed": 1234567}
    assert buffer(tmp_path, type="u64", range=[0, str(2**64)], **keys).tolist() == published
    assert buffer(tmp_path, type="s8", range=[-5, 5], **keys).tolist() == [n % 10 - 5 for n in published]
    assert buffer(tmp_path, type="f32", **keys).tolist() == [(n >> 40) / 2**24 for n in published]


def test_random_buffers_differ_by_name(tmp_path):
    found = results(tmp_path, buffers=[ints(name, 50, init="random") for name in "ab"], steps=[])
    assert found["a"].tolist() != found["b"].tolist()


def test_files_are_read_in_row_major_order_and_never_changed(tmp_path):
    np.save(tmp_path / "x.npy", np.asfortranarray(np.arange(6, dtype=">i4").reshape(2, 3)))
    before = (tmp_path / "x.npy").read_bytes()
    found = results(tmp_path, block=6, args=[{"name": "x", "file": "x.npy"}, {"name": "x"}])
    assert found["x"].tolist() == [[1, 2, 3], [4, 5, 6]]
    assert (tmp_path / "x.npy").read_bytes() == before
    with pytest.raises(LaunchError, match="holds s32"):
        buffer(tmp_path, file="x.npy", type="f32")
    (tmp_path / "x.bin").write_bytes(struct.pack("<2f", 1.5, 2))
    assert buffer(tmp_path, file="x.bin", type="f32").tolist() == [1.5, 2]


@pytest.mark.parametrize(
    ("content", "type"),
    [
        (b"1.0\n2.0\n", "f32"),
        (b"1 2 3 4\n", "u8"),
        (b"[1, 2.5]", "f32"),
        (b"1e-3,nan", "f32"),
        (b"height,width\r\n3,4\r\n5", "s32"),
        ("1\n2\n".encode("utf-16"), "s16"),
        (b"1.5 " * 5000, "f32"),
        (b"x,y\n1,2\n3,4\n", "f32"),
        (b"a,b\r1,2\r3,4\r", "f32"),
        (b"1.0f, 2.0f, 3.0f, 4.00f,", "f32"),
        (b"0x01 0x02 0x03 0x04\n", "u8"),
        (b"val\n1\n2\n3\n4\n", "u8"),
        ("gr\xf6\xdfe\n1.5\n22\n".encode("cp1252"), "u8"),
        (b"-1.25e-03\n" * 1000, "f32"),
        (b"name,size\nbolt,12.5\nwasher,3.25\n", "f32"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_text_is_not_read_as_raw_elements_unless_bytes_are_asked_for(tmp_path, content, type):
    (tmp_path / "x.dat").write_bytes(content)
    with pytest.raises(LaunchError, match=r"x\.dat: it is text"):
        buffer(tmp_path, file="x.dat", type=type)
    assert buffer(tmp_path, file="x.dat", type="b8").tobytes() == content


@pytest.mark.parametrize(
    ("content", "type"),
    [
        (np.full(100, 0.7, "f4").tobytes(), "f32"),  # 333?333?
        (np.full(100, 0x33333333, "u4").tobytes(), "u32"),
        (np.arange(9, 14, dtype="u1").tobytes(), "u8"),
        (b"Letters for a kernel\nto count.\n", "u8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_raw_elements_may_happen_to_be_printable(tmp_path, content, type):
    (tmp_path / "x.dat").write_bytes(content)
    assert buffer(tmp_path, file="x.dat", type=type).tobytes() == content


@pytest.mark.parametrize("type", ["f16", "f32", "f64", "u8", "s16", "s32", "s64"])
def test_binary_data_is_never_taken_for_text(tmp_path, type):
    rng, dtype = np.random.default_rng(0), np.dtype(f"{type[0].replace('s', 'i')}{int(type[1:]) // 8}")
    scale = 1 if dtype.kind == "f" else 100
    arrays = [np.full(1000, hundredths / 100 * scale) for hundredths in range(200)]
    for count in (1, 2, 3, 4, 8, 16, 64, 2000):
        for _ in range(20):
            arrays += (rng.random(count) * scale, abs(rng.normal(size=count)) * scale / 4)
            arrays += (np.arange(count) + rng.integers(100), np.tile(rng.random(2) * scale, count))
    for number, array in enumerate(one.astype(dtype) for one in arrays):
        name = "x.bin" if number % 2 or array.nbytes < 64 else "x.txt"
        array.tofile(tmp_path / name)
        assert build(Contents(type=type, file=name), "x", tmp_path)[0].tobytes() == array.tobytes()


@pytest.mark.parametrize("array", [np.array([None]), np.zeros(100)])
def test_a_pickled_or_cut_file_is_refused(tmp_path, array):
    np.save(tmp_path / "x.npy", array)
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:400])
    with pytest.raises(LaunchError, match="cannot read"):
        buffer(tmp_path, file="x.npy")


def test_a_struct_is_laid_out_as_in_c(tmp_path):
    out = {"name": "out", "type": "u8", "count": 48}
    inner = {"struct": [{"s16": [-1, 2, 3]}, {"bytes": "aa bb"}], "align": 16}
    fields = [{"u8": 1}, "out", inner, {"buffer": "out", "offset": 5}, {"f32": 2}]
    found = results(tmp_path, echo(".align 16 .b8 x[48]", 48), args=[out, {"struct": fields}])[
        "out"
    ].tobytes()
    (address,) = struct.unpack_from("<Q", found, 8)
    assert address % 256 == 0
    assert found == struct.pack("<B7xQ3h2s8xQf4x", 1, address, -1, 2, 3, b"\xaa\xbb", address + 5, 2)


def test_a_buffer_may_hold_addresses_and_numbers(tmp_path):
    body = "ld.param.u64 %rd1, [p]; ld.u32 %r1, [%rd1]; ld.u64 %rd2, [%rd1+8]; st.u32 [%rd2], %r1;"
    job = {"name": "job", "holds": [{"s32": 7}, {"buffer": "x", "offset": 1}]}
    found = results(tmp_path, HEADER + kernel(".param .u64 p", body), buffers=[ints("x")], args=[job])
    assert found["x"].tolist() == [0, 7, 0, 0]


def test_globals(tmp_path):
    values = {
        "scale": 2,
        "table": {"type": "f32", "init": "iota"},
        "numbers": [1, 2],
        "ns::count": {"u32": 7},
    }
    found = results(tmp_path, globals=values, block=4, args=["numbers", ints("out")])
    assert {name: array.tolist() for name, array in found.items()} == {
        "scale": [2],
        "table": [0, 1, 2, 3],
        "numbers": [1, 2, 9, 9],
        "ns::count": [7],
        "out": [2, 3, 10, 10],
    }


def test_a_global_may_point_to_a_buffer(tmp_path):
    program = HEADER + VARIABLES + kernel(body="ld.global.u64 %rd1, [where]; st.u32 [%rd1], 5;")
    found = results(tmp_path, program, buffers=[ints("x")], globals={"where": {"buffer": "x", "offset": 2}})
    assert found["x"].tolist() == [0, 0, 5, 0]


def test_steps_run_in_order(tmp_path):
    steps = [
        {"fill": "b", "value": -300},
        {"block": 4, "args": ["a", "a"]},
        {"copy": {"buffer": "a", "offset": 1}, "to": {"buffer": "b", "offset": 2}, "count": 2},
        {"copy": "a", "to": {"buffer": "a", "offset": 1}, "count": 3},
        {"fill": {"buffer": "a", "offset": 3}},
        {"block": 3, "args": ["b", "b"]},
    ]
    found = results(tmp_path, buffers=[ints("a", init="iota"), ints("b", init="uninitialized")], steps=steps)
    assert (found["a"].tolist(), found["b"].tolist()) == ([1, 1, 2, 0], [-299, -299, 3, 3])


def test_a_copy_of_uninitialised_memory_is_uninitialised(tmp_path):
    steps = [{"copy": ints("a", init="uninitialized"), "to": ints("b")}, {"args": ["b", ints("c")]}]
    report, _ = run_file(write(tmp_path, PROGRAM, steps=steps))
    assert [finding.kind for finding in report.findings] == ["uninitialized"]


def test_a_debug_configuration_may_carry_an_editors_keys(tmp_path):
    editor = {"type": "ptx", "request": "launch", "name": "k", "__sessionId": "1", "cwd": str(tmp_path)}
    launch = from_configuration({**editor, "program": "k.ptx", "block": [2], "stopOnEntry": True})
    assert (launch.program, launch.spec.block) == (tmp_path / "k.ptx", [2])
    (tmp_path / "sub").mkdir()
    write(tmp_path / "sub", PROGRAM, block=3)
    launch = from_configuration({**editor, "launchFile": "sub/k.launch.json", "checks": False})
    assert (launch.program, launch.spec.block, launch.spec.checks) == (tmp_path / "sub" / "k.ptx", 3, False)
    for keys, words in ({"program": "k.ptx", "blocks": 2}, "did you mean `block`"), ({}, "needs a `program`"):
        with pytest.raises(LaunchError, match=words):
            from_configuration(editor | keys)
