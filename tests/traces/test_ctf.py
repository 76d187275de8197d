import random
import re
import shutil
import struct
import uuid
from pathlib import Path

import pytest

import traceformats
from tests.tools import samples
from tests.traces.ctf_writer import (
    BEGIN_END,
    DOUBLE,
    INTERVALS,
    STRING,
    Tracer,
    babeltrace_events,
    sequence,
    signed,
    unsigned,
)
from tests.traces.made_up import linked, times, write
from traceformats.readers.collector import Collector
from traceformats.readers.ctf.metadata import parse_metadata
from traceformats.readers.ctf.streams import read_events

ODD_FIELDS = {
    "odd": (
        {"flag": unsigned(1), "text": STRING},
        {
            "bits": {
                "a": unsigned(3, 1),
                "b": signed(13, 1),
                "c": unsigned(64, 1),
                "d": signed(24, 8),
                "e": unsigned(5, 4),
            },
            "mixed": {
                "a": signed(8),
                "b": DOUBLE,
                "c": STRING,
                "d": signed(16),
                "e": unsigned(32, 128),
                "f": sequence(STRING),
            },
        },
    )
}
EPOCH = 1_700_000_000


@pytest.fixture(scope="module")
def intervals(tmp_path_factory):
    return Tracer(tmp_path_factory.mktemp("intervals"), INTERVALS)


@pytest.fixture(scope="module")
def begin_end(tmp_path_factory):
    return Tracer(
        tmp_path_factory.mktemp("begin_end"), BEGIN_END, {"offset": {"seconds": EPOCH, "cycles": 7}}
    )


@pytest.fixture
def odd_fields(tmp_path):
    return Tracer(
        tmp_path / "tracer", ODD_FIELDS, {"frequency": 250_000_000, "offset": {"seconds": 3, "cycles": 5}}
    )


def random_events(tracer, count=400):
    rng = random.Random(5)

    def value(type_):
        match type_["class"]:
            case "string":
                # For an empty string, Babeltrace 2.0.4 gives that of an earlier event.
                return "".join(rng.choices("ab, é<", k=rng.randrange(1, 12)))
            case "real":
                return rng.uniform(-1e9, 1e9)
            case "dynamic-array":
                return [value(type_["element-field-type"]) for _ in range(rng.randrange(4))]
        return rng.getrandbits(type_["size"]) - (2 ** (type_["size"] - 1) if type_["class"] != "uint" else 0)

    for time, name in enumerate(rng.choices(list(tracer.events), k=count)):
        yield (
            name,
            1000 + 3 * time,
            {field.removeprefix("_"): value(type_) for field, type_ in tracer.events[name][1]},
        )


def our_events(folder):
    out = Collector(folder)
    batches = read_events(
        folder, parse_metadata((folder / "metadata").read_bytes()), out, lambda *field: True
    )
    rows = [(name, row) for name, frame in batches for row in frame.to_dicts()]
    events = [
        [name, row["@time"], {key: value for key, value in row.items() if key[0] != "@"}]
        for name, row in rows
    ]
    assert not out.finish("ctf").skipped
    return sorted(events, key=lambda event: event[1])


@pytest.mark.parametrize("tracer", ["intervals", "begin_end", "odd_fields"])
def test_the_same_events_as_babeltrace(request, tmp_path, tracer):
    tracer = request.getfixturevalue(tracer)
    folder = tracer.write(tmp_path / "trace", random_events(tracer))
    expected = babeltrace_events(folder)
    assert len(expected) == 400
    assert our_events(folder) == expected


def test_the_plugins_real_metadata_describes_the_same_streams(intervals, tmp_path):
    folder = intervals.write(tmp_path, random_events(intervals))
    with_ours = our_events(folder)
    shutil.copyfile(samples() / "ctf-old/rocm-5.0/metadata", folder / "metadata")
    assert our_events(folder) == with_ours == babeltrace_events(folder)
    assert len(parse_metadata((samples() / "ctf-old/rocm-4.5/metadata").read_bytes()).streams[0].events) == 11


LTTNG = """/* CTF 1.8 */
typealias integer { size = 5; align = 1; signed = false; } := uint5_t;
typealias integer { size = 32; align = 8; signed = false; } := unsigned int;
trace { major = 1; minor = 8; byte_order = ORDER; packet.header := struct { unsigned int magic; }; };
env { tracer_name = "lttng-ust"; };
clock { name = monotonic; freq = 1000000000; offset = 50; };
typealias integer { size = 27; align = 1; map = clock.monotonic.value; } := clock27_t;
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := clock64_t;
struct compact_header {
    enum : uint5_t { compact = 0 ... 30, extended = 31 } id;
    variant <id> {
        struct { clock27_t timestamp; } compact;
        struct { unsigned int id; clock64_t timestamp; } extended;
    } v;
} align(8);
stream {
    event.header := struct compact_header;
    event.context := struct { unsigned int _vtid; integer { size = 8; encoding = UTF8; } _procname[4]; };
};
event { name = "hip:hipMalloc_entry"; id = 1; fields := struct { unsigned int _size; }; };
event { name = "hip:hipMalloc_exit"; id = 40; };
"""


@pytest.mark.parametrize(("order", "code"), [("le", "<"), ("be", ">")])
def test_lttngs_packed_metadata_and_compact_headers(tmp_path, order, code):
    def pack(layout, *values):
        return struct.pack(code + layout, *values)

    def entry(low_bits):
        return pack("II4sI", low_bits << 5 | 1 if order == "le" else 1 << 27 | low_bits, 9, b"ab", 64)

    def leave(time):
        return pack("BIQI4s", 31 if order == "le" else 31 << 3, 40, time, 9, b"abcd")

    text = LTTNG.replace("ORDER", order).encode()
    bits = 8 * (37 + len(text))
    write(tmp_path, "metadata", pack("I16sIII5B", 0x75D11D57, b"", 0, bits, bits, 0, 0, 0, 1, 8) + text)
    write(
        tmp_path,
        "channel0_0",
        pack("I", 0xC1FC1FC1) + entry(100) + leave(2**27 - 5) + entry(10) + leave(2**27 + 30),
    )
    assert our_events(tmp_path) == babeltrace_events(tmp_path)
    assert times(traceformats.read(tmp_path), "api") == {"hipMalloc": (2, 2**27 - 105 + 20)}


def interval_run():
    def call(start, end, cid, arguments):
        return "hip_api", start, {"cid": cid, "pid": 9, "tid": 9, "args": arguments, "end": end}

    def activity(start, end, name, correlation):
        return (
            "hip_activity",
            start,
            {"device_id": 1, "name": name, "correlation_id": correlation, "pid": 9, "end": end},
        )

    functions = enumerate(("hipLaunchKernel", "hipMemcpyAsync", "hipDeviceSynchronize"))
    return [
        ("roctx", 5, {"cid": 1, "pid": 9, "tid": 9, "message": "step"}),
        call(
            10, 30, 0, "0x20, {z=1, y=1, x=2}, {z=1, y=1, x=64}, 0x7f, 128, 0x2a, void k<1, 2>(int, float), 7"
        ),
        ("hsa_api", 12, {"cid": 0, "pid": 9, "tid": 9, "end": 17}),
        call(32, 36, 1, "0x1, 0x2, 64, 2, 0x2a, 8"),
        call(38, 99, 2, "9"),
        activity(40, 80, "KernelExecution", 7),
        (
            "kernel_event",
            40,
            {"dispatch": 3, "gpu_id": 1, "kernel_name": "void k<1, 2>(int, float)", "end": 80},
        ),
        activity(82, 92, "CopyDeviceToHost", 8),
        ("roctx", 105, {"cid": 2, "pid": 9, "tid": 9}),
        *(("hip_function_name", 200, {"correlation_id": cid, "name": name}) for cid, name in functions),
        ("hsa_function_name", 200, {"correlation_id": 0, "name": "hsa_signal_create"}),
        ("metric_name", 200, {"id": 0, "name": "SQ_WAVES"}),
        ("metric_uint64", 200, {"id": 0, "dispatch": 3, "gpu_id": 1, "value": 16}),
    ]


def test_a_run_of_intervals(intervals, tmp_path):
    trace = traceformats.read(intervals.write(tmp_path, interval_run()))
    kernel = "void k<1, 2>(int, float)"
    assert (times(trace), trace.skipped) == ({kernel: (1, 40)}, [])
    assert linked(trace, traceformats.launches) == [
        (kernel, 40, "hipLaunchKernel", 10),
        ("CopyDeviceToHost", 82, "hipMemcpyAsync", 32),
    ]
    assert [link[2] for link in linked(trace, traceformats.waits)] == ["hipDeviceSynchronize"] * 2
    assert traceformats.call_stacks(trace).select("name", "depth", "self_time").rows()[:3] == [
        ("step", 0, 15),
        ("hipLaunchKernel", 1, 15),
        ("hsa_signal_create", 2, 5),
    ]
    assert set(traceformats.lanes(trace).filter("on_gpu").select("group", "lane").rows()) == {
        ("GPU 1", "Stream 42")
    }
    assert trace.counters.select("name", "counter", "device", "value").rows() == [
        (kernel, "SQ_WAVES", "GPU 1", 16)
    ]


def test_a_run_of_begins_and_ends(begin_end, tmp_path):
    def ids(correlation, **more):
        return {"thread_id": 9, "agent_id": 2, "correlation_id": correlation, **more}

    events = [
        ("roctx", 1, {"thread_id": 9, "msg": "step"}),
        ("hipLaunchKernelBegin", 10, ids(1, kernel_name="_Z1ki")),
        ("hipLaunchKernelEnd", 20, ids(1)),
        ("hipMemcpyBegin", 25, ids(2, kind=1)),
        ("hip_op_begin", 30, ids(1)),
        ("hip_op_begin", 35, ids(2)),
        ("hip_op_end", 45, ids(2)),
        ("hip_op_end", 70, ids(1)),
        ("hipMemcpyEnd", 75, ids(2)),
        (
            "profiler_record",
            80,
            {"gpu_id": 2, "kernel_name": "_Z1ki.kd", "counter_names": ["A", "B"], "counter_values": [1, 2]},
        ),
        ("roctx", 91, {"thread_id": 9}),
        ("hsa_init_begin", 95, ids(3)),
    ]
    trace = traceformats.read(begin_end.write(tmp_path, events) / "metadata")
    assert (times(trace), times(trace, "copies")) == ({"k(int)": (1, 40)}, {"CopyHostToDevice": (1, 10)})
    assert (times(trace, "api"), times(trace, "markers")) == (
        {"hipMemcpy": (1, 50), "hipLaunchKernel": (1, 10)},
        {"step": (1, 90)},
    )
    assert trace.gpu["start"].min() == EPOCH * 10**9 + 7 + 30
    assert trace.counters.select("name", "counter", "value").rows() == [
        ("k(int)", "A", 1),
        ("k(int)", "B", 2),
    ]
    assert [problem.message for problem in trace.skipped] == [
        f"hsa_init begins at {EPOCH * 10**9 + 102}, but never ends"
    ]


def test_damaged_streams_give_their_good_events(intervals, tmp_path):
    events = [("hip_activity", n, {"name": "k", "end": n + 1}) for n in range(100)]
    stream = intervals.write(tmp_path, events) / "default_0"
    whole = stream.read_bytes()
    offsets = traceformats.read(tmp_path).gpu["offset"].to_list()

    def starts_read(content, code):
        stream.write_bytes(content)
        trace = traceformats.read(tmp_path)
        assert [(problem.file, problem.code) for problem in trace.skipped] == [(stream, code)]
        return trace.gpu["start"].to_list()

    assert starts_read(whole[: offsets[70] + 20], "cut-short") == list(range(70))
    outside_second_packet = [n for n, offset in enumerate(offsets) if offset // 1024 != 1]
    assert starts_read(whole[:1024] + b"junk" + whole[1028:], "broken-record") == outside_second_packet
    kept = [n for n, offset in enumerate(offsets) if n < 5 or offset >= 1024]
    assert starts_read(whole[: offsets[5]] + b"\xff" + whole[offsets[5] + 1 :], "broken-record") == kept


def test_random_damage_is_never_a_crash(intervals, tmp_path):
    folder, rng = intervals.write(tmp_path, interval_run()), random.Random(2)
    for path in (folder / "default_0", folder / "metadata"):
        whole = path.read_bytes()
        outcomes = set()
        for _ in range(25):
            at = rng.randrange(len(whole))
            path.write_bytes(whole[:at] + rng.randbytes(3) + whole[at + 3 :])
            try:
                outcomes.add(bool(traceformats.read(folder).skipped))
            except traceformats.TraceError:
                outcomes.add("refused")
        path.write_bytes(whole)
        assert len(outcomes) > 1


@pytest.mark.parametrize(
    "other",
    [r"string \1;", r"integer { size = 32; } \1[2];", r"floating_point { exp_dig = 11; mant_dig = 53; } \1;"],
)
def test_a_field_of_another_type_is_as_good_as_absent(intervals, tmp_path, other):
    metadata = intervals.write(tmp_path, interval_run()) / "metadata"
    whole, refused = metadata.read_text(), set()
    for field in ("cid", "pid", "tid", "end", "args", "name", "queue_id", "gpu_id", "rid", "message", "id"):
        changed = re.sub(rf"(?:integer|string) \{{[^{{}}]*\}} ({field});", other, whole)
        assert changed != whole
        metadata.write_text(changed)
        try:
            traceformats.summarize(traceformats.read(tmp_path))
        except traceformats.TraceError:
            refused.add(field)
    assert "cid" in refused


def rocpd_stream(metadata, events):
    """One packet for the metadata that Babeltrace writes, in which every field is on a byte."""
    body = b""
    for name, time, values in events:
        block = next(block for block in metadata.split("event {") if f'name = "{name}"' in block)
        body += struct.pack("<QQ", int(re.search(r"\sid = (\d+)", block)[1]), time)
        for type_, field in re.findall(r"(\w+) \{[^{}]*\} _(\w+);", block):
            if type_ == "string":
                body += values.get(field, "").encode() + b"\0"
            else:
                body += struct.pack("<q" if type_ == "integer" else "<d", values.get(field, 0))
    trace_id = uuid.UUID(re.search(r'uuid = "(.*)"', metadata)[1]).bytes
    bits = 8 * (76 + len(body))
    return struct.pack("<I16s7Q", 0xC1FC1FC1, trace_id, 0, 0, bits, bits, 0, 1000, 0) + body


def test_the_start_and_end_events_of_a_rocpd_export(tmp_path):
    rows = [
        (
            "marker_core_region",
            1,
            100,
            {"region_id": 1, "category": "MARKER_CORE_API", "extdata": '{"message": "step"}'},
        ),
        ("hip_runtime_region", 10, 20, {"region_id": 2, "name": "hipLaunchKernel", "stack_id": 5}),
        ("hsa_amd_ext_region", 22, 25, {"region_id": 3, "name": "hsa_amd_memory_async_copy", "stack_id": 6}),
        (
            "kernel_dispatch",
            30,
            70,
            {"kernel_id": 1, "name": "_Z1kv.kd", "stack_id": 5, "agent_abs_index": 2},
        ),
        (
            "kernel_dispatch",
            35,
            45,
            {"kernel_id": 2, "name": "_Z1kv.kd", "stack_id": 5, "agent_abs_index": 2},
        ),
        (
            "memory_copy",
            75,
            90,
            {
                "copy_id": 1,
                "name": "MEMORY_COPY_DEVICE_TO_HOST",
                "stack_id": 6,
                "size": 64,
                "src_agent_abs_index": 2,
            },
        ),
    ]
    events = [
        (f"{name}_event_{edge}", time, {"pid": 9, "tid": 9, **values})
        for name, start, end, values in rows
        for edge, time in (("start", start), ("end", end))
    ]
    events.append(("hsa_core_region_event_start", 95, {"region_id": 4, "name": "hsa_shut_down"}))
    events.append(
        ("counter_collection_event", 30, {"name": "_Z1kv.kd", "counter_name": "SQ_WAVES", "value": 4})
    )
    events.sort(key=lambda event: event[1])
    metadata = Path(shutil.copy(samples() / "ctf-rocpd/metadata", tmp_path)).read_text()
    write(tmp_path, "stream", rocpd_stream(metadata, events))
    trace = traceformats.read(tmp_path)
    assert [link[1::2] for link in linked(trace, traceformats.launches)] == [(30, 10), (35, 10), (75, 22)]
    assert (times(trace), times(trace, "markers")) == ({"k()": (2, 50)}, {"step": (1, 99)})
    assert trace.gpu.select("device", "end", "bytes").rows() == [
        ("Agent 2", 70, None),
        ("Agent 2", 45, None),
        ("Agent 2", 90, 64),
    ]
    assert trace.counters.select("name", "counter", "value").rows() == [("k()", "SQ_WAVES", 4)]
    assert [problem.message for problem in trace.skipped] == ["hsa_shut_down begins at 95, but never ends"]
    assert [event[:2] for event in babeltrace_events(tmp_path)] == [[*event[:2]] for event in events]
