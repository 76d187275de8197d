import gzip
from pathlib import Path

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.traces.made_up import CALLS, CASES, KERNELS, kineto, kineto_event, write, write_run
from tests.traces.test_text import OPENCL, ROCTRACER

ATP = (CASES / "made_up.atp").read_text()
LONG = (
    "void ns::gemm<"
    + ", ".join(f"ns::Parameter{n}<float>" for n in range(6))
    + ">(float const*, float*, int)"
)
KINETO = [
    kineto_event("cpu_op", "😀 step" * 1000, 0, 50),
    kineto_event("cuda_runtime", "cudaGraphLaunch", 1, 2, correlation=5),
    {"ph": "s", "id": 5, "name": "ac2g"},
    kineto_event("kernel", LONG, 10, 3, correlation=5),
    kineto_event("kernel", "small", 20, 1, correlation=5),
]


async def references(buffer, place):
    return await buffer.ask("references", place, context=types.ReferenceContext(True))


async def test_hover_gives_the_signature_once_with_the_statistics(editor, tmp_path):
    buffer = editor.open_path(write_run(tmp_path))
    for place in ("_Z5sc‸ale", "scale(fl‸oat"):
        hover = await buffer.hover(place)
        assert hover.count("scale(float*, int)") == 1
        assert "**2 calls** · total **4.000 µs** · mean **2.000 µs** · **83.3%** of kernel time" in hover
    assert await buffer.hover("15501518‸53021201") is None
    buffer.replace("1550151853026001", "1550151853027001")
    assert "total **5.000 µs**" in await buffer.hover("scale(fl‸oat")


async def test_hover_in_other_places(editor):
    assert "total **700 ns**" in await editor.open(ROCTRACER, "log").hover("kernel=ns::‸k")
    assert "total **500 ns**" in await editor.open(ATP, "atp").hover("scale<float&co‸mma;")
    assert "total **40 ns**" in await editor.open_path(CASES / "commas.stats.csv").hover("k<1")


async def test_a_hostile_name_stays_text(editor):
    name = "``` [x](command:evil) <img src=x>"
    hover = await editor.open(KERNELS.replace("void add<1, 2>(int, float)", name), "csv").hover("command")
    assert hover.startswith(f"````cpp\n{name}\n````")


async def test_definition_crosses_sibling_files(editor, tmp_path):
    kernels = editor.open_path(write_run(tmp_path))
    calls = editor.open_path(tmp_path / "run_hip_api_trace.csv")
    [call] = await kernels.ask("definition", "void add")
    assert (call.uri, calls.line_of(call.range).split(",")[4]) == (calls.uri, "2")
    [kernel] = await calls.ask("definition", 'Kernel",7,7,3')
    assert (kernel.uri, kernel.range.start.line) == (kernels.uri, 3)
    found = await references(kernels, "_Z5scale")
    assert [kernels.text_of(place.range) for place in found] == [
        "_Z5scalePfi.kd",
        "scale(float*, int) [clone .kd]",
    ]


@pytest.mark.parametrize("indent", [None, 1])
async def test_json_on_one_line_or_many(editor, indent):
    buffer = editor.open(kineto(*KINETO, indent=indent, ensure_ascii=False), "json")
    hover = await buffer.hover("ns::gemm")
    assert "**75.0%**" in hover
    assert max(map(len, hover.split("```")[1].splitlines())) <= 80
    assert [buffer.text_of(place.range) for place in await buffer.ask("definition", "cudaGraph")] == [
        LONG,
        "small",
    ]
    assert [buffer.text_of(place.range) for place in await buffer.ask("definition", "small")] == [
        "cudaGraphLaunch"
    ]
    assert not await buffer.ask("definition", "ac2g")
    [hint] = await buffer.ask("inlayHint", range=buffer.whole())
    assert (hint.label[:9], hint.position) == ("ns::gemm<", buffer.position("void ns"))


async def test_an_opencl_kernel_leads_to_its_enqueue(editor):
    buffer = editor.open(OPENCL, "atp")
    [call] = await buffer.ask("definition", "blur")
    assert buffer.line_of(call.range) == "CL_SUCCESS = clEnqueueNDRangeKernel ( 0x1;0x3;1 )"
    [kernel] = await buffer.ask("definition", "clEnqueueNDRangeKernel (")
    assert buffer.text_of(kernel.range) == "blur"


async def test_inlay_hints_give_short_names(editor):
    buffer = editor.open(ATP, "atp")
    assert [hint.label for hint in await buffer.ask("inlayHint", range=buffer.whole())] == [
        "hello_world",
        "scale<float, 4>",
    ]
    assert not await buffer.ask("inlayHint", range=buffer.range("hsa_init"))
    await editor.configure(inlayHints=False)
    assert not await buffer.ask("inlayHint", range=buffer.whole())


async def test_atp_outline_and_folds(editor):
    buffer = editor.open(ATP, "atp")
    outline = await buffer.ask("documentSymbol")
    assert [symbol.name for symbol in outline] == [
        "Header",
        "hsa API Trace Output",
        "hsa Timestamp Output",
        "hsa Kernel Timestamp Output",
        "Perfmarker Output",
    ]
    assert [(thread.name, thread.detail) for thread in outline[1].children] == [("Thread 77", "2 entries")]
    folds = [(fold.start_line, fold.end_line) for fold in await buffer.ask("foldingRange")]
    assert folds == [(0, 8), (9, 13), (10, 13), (14, 18), (15, 18), (19, 23), (24, 28), (25, 28)]


async def test_diagnostics_follow_edits(editor):
    buffer = editor.open(ATP, "atp")
    assert await buffer.diagnostics() == []
    buffer.replace("=====\n3\n", "=====\n4\n")
    buffer.replace("4600", "4000")
    buffer.replace("clEndPerfMarker   4700", "clBeginPerfMarker second 4700 HIP")
    found = sorted((problem.range.start.line, problem.code) for problem in await buffer.diagnostics())
    assert found == [
        (20, "wrong-count"),
        (23, "end-before-start"),
        (27, "unbalanced-marker"),
        (28, "unbalanced-marker"),
    ]


@pytest.mark.parametrize(
    ("text", "language"),
    [("name,start,end\nadd,2,1\n", "csv"), ('{"name": "add"', "json"), (f"Notes\n{KERNELS}more", "markdown")],
)
async def test_silent_in_what_is_no_trace(editor, text, language):
    buffer = editor.open(text, language)
    assert (await buffer.diagnostics(), await buffer.hover("add")) == ([], None)
    assert not await buffer.ask("foldingRange")


async def test_commands_take_files_that_are_not_open(editor, tmp_path):
    path = write(tmp_path, "a b.gz", gzip.compress(KERNELS.replace("add<1, 2>", "a|b").encode()))
    for place in (str(path), path.as_uri()):
        result = await editor.execute("warplens.traceSummary", place)
        assert result["summary"]["kernels"][0]["total_ns"] == 4000
    assert "| `void a\\|b(int, float)` | 16.7% |" in result["markdown"]
    assert "83.3%" in result["text"]
    page = await editor.execute("warplens.traceTimeline", path.as_uri(), {"output": str(tmp_path / "t.html")})
    assert Path(page["path"]).read_text().startswith("<!doctype html>")
    with pytest.raises(JsonRpcException, match="19 fields"):
        await editor.execute("warplens.traceSummary", str(CASES / "short_rows.csv"))


async def test_commands_see_unsaved_text(editor, tmp_path):
    buffer = editor.open_path(write_run(tmp_path))
    buffer.replace("1550151853026001", "1550151853027001")
    assert (await editor.execute("warplens.traceSummary", buffer.uri))["summary"]["kernels"][0][
        "total_ns"
    ] == 5000


async def test_definition_follows_a_sibling_as_it_changes(editor, tmp_path):
    async def line_of_the_call():
        return [place.range.start.line for place in await kernels.ask("definition", "void add") or ()]

    kernels = editor.open_path(write(tmp_path, "run_kernel_trace.csv", KERNELS))
    assert await line_of_the_call() == []
    path = write(tmp_path, "run_hip_api_trace.csv", CALLS)
    assert await line_of_the_call() == [2]
    write(tmp_path, path.name, CALLS.replace("\n", "\n\n", 1))
    assert await line_of_the_call() == [3]
    calls = editor.open_path(path)
    calls.replace('"Domain"', 'Title\n"Domain"')
    calls.replace("hipDeviceSynchronize", "hipUnsaved")
    assert await line_of_the_call() == [4]
    assert "hipUnsaved" in (await editor.execute("warplens.traceSummary", kernels.uri))["markdown"]


async def test_the_summary_cuts_no_two_names_to_the_same(editor):
    parameters = ", ".join(["ns::Buffer<double> &"] * 20)
    names = [f"void ns::each<step({parameters})::[lambda(int) (instance {n})]>(T1)" for n in range(3)]
    names += [f"{'a' * 200}{n}{'b' * 200}" for n in range(2)]
    buffer = editor.open(kineto(*(kineto_event("kernel", name, 1, 2) for name in names)), "json")
    page = (await editor.execute("warplens.traceSummary", buffer.uri))["markdown"]
    assert "`void ns::each<step(…)::[lambda(int) (instance 2)]>(T1)`" in page
    assert len({line for line in page.splitlines() if "20.0%" in line}) == 5
