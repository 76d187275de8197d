"""ATP, roctracer's text and rocprofv2's console."""

import gzip

import pytest

import traceformats
from tests.traces.made_up import CASES, KERNELS, linked, problems, read_text, times, write

ATP = (CASES / "made_up.atp").read_text()
OPENCL = """\
TraceFileVersion=3.1
=====CodeXL ocl API Trace Output=====
12
3
CL_SUCCESS = clEnqueueWriteBuffer ( 0x1;0x2;CL_FALSE )
CL_SUCCESS = clEnqueueNDRangeKernel ( 0x1;0x3;1 )
CL_SUCCESS = clFinish ( 0x1 )

=====CodeXL ocl Timestamp Output=====
12
3
50 clEnqueueWriteBuffer 100 150 4596 CL_COMMAND_WRITE_BUFFER 110 120 130 190 0 0x1 0 0x9 Fiji&nbsp;XT 4096
58 clEnqueueNDRangeKernel 160 170 4592 CL_COMMAND_NDRANGE_KERNEL 161 165 200 700 0 0x1 0 0x9 Fiji&nbsp;XT 0x3 blur {64,64} {NULL}
48 clFinish 195 720
=====A Fork's Own Output=====
1
anything
=====OpenCL Perfmarker Output=====
12
2
clBeginPerfMarker frame 90 an old group
clEndPerfMarkerEx 800 renamed&nbsp;frame group
"""  # noqa: E501
ROCTRACER = """\
the program's own text: 1:2 3
1000000:1000100 5:6 hipLaunchKernel(numBlocks={z=1, y=1, x=2}, stream=0x2a) kernel=ns::k(int) :3
1000200:1000900 0:1 ns::k(int):3:5
1000150:1000160 5:6 hsa_amd_memory_async_copy(, 64) = 0 :3
1000300:1000350 async-copy:3:5
1000950 5:7 4:1:""
0999000 5:6 3:1:"whole "run""
0999500 5:6 1:0:"step"
1000170 5:6 2:0:""
"""


@pytest.mark.parametrize(
    "text", [ATP, ATP.replace("\n", "\r\n\r\n"), "\ufeff" + ATP.replace("=====hsa", "=====CodeXL hsa")]
)
def test_hsa_atp(text):
    trace = read_text(text)
    assert times(trace) == {"hello_world": (1, 1000), "scale<float, 4>": (1, 500)}
    assert times(trace, "api") == {
        "hsa_init": (1, 1000),
        "hsa_amd_profiling_convert_tick_to_system_domain": (1, 100),
    }
    assert (times(trace, "markers"), trace.skipped) == ({"first step": (1, 2200)}, [])


def test_a_huge_atp():
    before, entry, after = ATP.partition(
        next(line for line in ATP.splitlines(True) if line.startswith("scale"))
    )
    trace = read_text(before.replace("=====\n3\n", "=====\n50002\n") + entry * 50_000 + after)
    assert (times(trace)["scale<float, 4>"], trace.skipped) == ((50_000, 25_000_000), [])


def test_opencl_atp():
    trace = read_text(OPENCL)
    assert trace.gpu.select("name", "kind", "device", "bytes", "end").rows() == [
        ("CL_COMMAND_WRITE_BUFFER", "copy", "Fiji XT", 4096, 190),
        ("blur", "kernel", "Fiji XT", None, 700),
    ]
    assert linked(trace, traceformats.launches)[1] == ("blur", 200, "clEnqueueNDRangeKernel", 160)
    assert linked(trace, traceformats.waits) == [("blur", 200, "clFinish", 195)]
    assert (times(trace, "markers"), trace.skipped) == ({"renamed frame": (1, 710)}, [])


def test_an_agents_name_has_escapes_of_its_own():
    trace = read_text(ATP.replace("gfx803", "R7&nbsp;&#64;&nbsp;1GHz&amp;"))
    assert set(trace.gpu["device"]) == {"R7 @ 1GHz& (0)"}


@pytest.mark.parametrize(("tail", "copies"), [("1200 1900", {"async-copy": (1, 700)}), ("7", {})])
def test_an_atp_copy_has_two_times_or_only_an_id(tail, copies):
    trace = read_text(
        ATP.replace("1    hsa_init ", "1 hsa_amd_memory_async_copy ").replace("2000", f"2000 {tail}")
    )
    assert (times(trace, "copies"), trace.skipped) == (copies, [])


def test_a_native_kernel_has_no_name():
    trace = read_text(OPENCL.replace("NDRANGE_KERNEL", "NATIVE_KERNEL").replace(" blur {64,64} {NULL}", ""))
    assert (trace.gpu.select("name", "device").row(1), trace.skipped) == (
        ("CL_COMMAND_NATIVE_KERNEL", "Fiji XT"),
        [],
    )


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("=====\n3\n", "=====\n999999999999\n", [(21, "wrong-count")]),
        ("clEndPerfMarker   4700", "", [(27, "wrong-count"), (28, "unbalanced-marker")]),
        (
            "clBeginPerfMarker   first&nbsp;step",
            "clEndPerfMarker",
            [(28, "unbalanced-marker"), (29, "unbalanced-marker")],
        ),
        ("4600", "4000", [(24, "end-before-start")]),
        ("4600", "x", [(24, "broken-record")]),
        ("1000                 2000", "1000 999", [(18, "end-before-start")]),
    ],
)
def test_damaged_atp(old, new, expected):
    trace = read_text(ATP.replace(old, new))
    assert (problems(trace), times(trace)["hello_world"]) == (expected, (1, 1000))


def test_roctracer_mixed_with_a_programs_output():
    trace = read_text(ROCTRACER)
    assert linked(trace, traceformats.launches) == [
        ("ns::k(int)", 1000200, "hipLaunchKernel", 1000000),
        ("async-copy", 1000300, "hsa_amd_memory_async_copy", 1000150),
    ]
    assert (times(trace, "markers"), trace.skipped) == ({'whole "run"': (1, 1950), "step": (1, 670)}, [])
    assert "Stream 42" in traceformats.lanes(trace)["lane"].to_list()


@pytest.mark.parametrize(
    "rest",
    ["1000990:10", "1000990:1000995 0:1 ns::k(in", "1000990:1000995 0:1 ns::k(int)", '1000990 5:6 1:0:"a'],
)
def test_roctracer_cut_short(rest):
    trace = read_text(ROCTRACER + rest)
    assert (problems(trace), times(trace)) == ([(10, "broken-record")], {"ns::k(int)": (1, 700)})


def test_rocprofv2_console():
    trace = read_text(
        "Enabling API Tracing\n"
        "Domain(HIP_API_DOMAIN), Function(hipLaunchKernel), Kernel_Name(k(int)), Start_Timestamp(10), End_Timestamp(20), Correlation_ID(7)\n"  # noqa: E501
        'Dispatch_ID(0), GPU_ID(2), Grid_Size(64), Kernel_Name("k(int, float) (.kd)"), Begin_Timestamp(30), End_Timestamp(70), Correlation_ID(7), SQ_WAVES(4.0)\n'  # noqa: E501
        "Domain(ROCTX_DOMAIN), Timestamp(5), ROCTX_ID(0), ROCTX_Message(step (1))\n"
        "Domain(ROCTX_DOMAIN), Timestamp(95), ROCTX_ID(0), \n"
        "Domain(HIP_API_DOMAIN), Function(hipFree), Start_Timesta"
    )
    assert linked(trace, traceformats.launches) == [("k(int, float)", 30, "hipLaunchKernel", 10)]
    assert trace.counters.select("counter", "value").rows() == [("SQ_WAVES", 4.0)]
    assert (times(trace, "markers"), problems(trace)) == ({"step (1)": (1, 90)}, [(6, "broken-record")])


def test_ranges_that_cannot_be_told_from_marks_are_not_guessed():
    trace = read_text(
        'Domain,ROCTX_ID,Message,Timestamp\nROCTX,0,"push",1\nROCTX,0,"mark",2\nROCTX,0,,3\nROCTX,4,"span",4\nROCTX,4,,9\n'
    )
    assert times(trace, "markers") == {"span": (1, 5)}
    assert "does not tell a roctx mark from a push" in trace.notes[0]


@pytest.mark.parametrize("device", ["Fiji", "Radeon RX 580", "Intel(R) Core(TM) i7 CPU @ 3.40GHz"])
def test_an_opencl_device_may_have_spaces_in_its_name(device):
    trace = read_text(OPENCL.replace("Fiji&nbsp;XT", device))
    assert trace.gpu.select("name", "device", "bytes").rows() == [
        ("CL_COMMAND_WRITE_BUFFER", device, 4096),
        ("blur", device, None),
    ]


def test_an_opencl_kernel_that_is_cut_short_gets_no_wrong_name():
    for end in range(OPENCL.index("0x3 blur") + 2, OPENCL.index("{64,64}")):
        trace = read_text(OPENCL[:end])
        assert (times(trace), problems(trace)) == ({}, [(11, "wrong-count"), (13, "broken-record")])


@pytest.mark.parametrize("lead_in", ["progress 5%", "0: ", "[1,0]<stdout>:", "\x1b[0m"])
def test_roctracer_records_behind_other_output(lead_in):
    first, *records = ROCTRACER.splitlines(True)
    clean, trace = read_text(ROCTRACER), read_text(first + records[0] + lead_in + lead_in.join(records[1:]))
    assert traceformats.summarize(trace) == traceformats.summarize(clean)


@pytest.mark.parametrize("line", [ATP.splitlines()[0], ROCTRACER.splitlines()[1], KERNELS.splitlines()[0]])
def test_a_gzip_stream_that_breaks_off_in_its_first_line(tmp_path, line):
    with pytest.raises(traceformats.TraceError, match="gzip stream is damaged"):
        traceformats.read(write(tmp_path, "t.gz", gzip.compress(line.encode())[:-4]))


@pytest.mark.parametrize(
    ("calls", "timestamps"),
    [
        ("AMD APP Profiler Trace Output", "AMD APP Profiler Timestamp Output"),
        ("CodeXL ocl API Trace Output", "CodeXL ocl Timestamp Output"),
        ("ocl API Trace Output", "ocl Timestamp Output"),
    ],
)
def test_every_generation_of_atp_headings(calls, timestamps):
    text = OPENCL.replace("CodeXL ocl API Trace Output", calls).replace(
        "CodeXL ocl Timestamp Output", timestamps
    )
    trace = read_text(text)
    assert (times(trace), trace.api["line"].to_list()) == ({"blur": (1, 500)}, [5, 6, 7])
    assert "A Fork's Own Output" in trace.notes[0]


def test_an_atp_of_unknown_sections_is_not_called_empty():
    with pytest.raises(traceformats.TraceError, match="it has 'CodeXL dx12 API Trace Output'"):
        read_text("TraceFileVersion=3.1\n=====CodeXL dx12 API Trace Output=====\n1\n1\nx\n")


LABELS = ["{}: ", " {}: ", "[{}] ", "[1,{}]<stdout>:", "[prterun-n1-77@1,{}]<stdout>: "]


def labelled(label, rank, text):
    return [label.format(rank) + line for line in text.splitlines(True)]


@pytest.mark.parametrize("label", LABELS)
def test_roctracer_under_mpirun_or_srun(label):
    trace = read_text("".join(labelled(label, 0, ROCTRACER + "1000990:10")))
    assert (times(trace), problems(trace)) == ({"ns::k(int)": (1, 700)}, [(10, "broken-record")])


@pytest.mark.parametrize("label", LABELS)
def test_the_ranks_of_rocprofv2s_console_stay_apart(label):
    console = (
        "Domain(ROCTX_DOMAIN), Timestamp({0}00), ROCTX_ID(0), ROCTX_Message(rank {0})\n"
        "Domain(HIP_API_DOMAIN), Function(hipLaunchKernel), Start_Timestamp({0}10), End_Timestamp({0}20), "
        "Correlation_ID(7)\n"
        'Dispatch_ID(0), GPU_ID(2), Process_ID(9{0}), Kernel_Name("k"), Begin_Timestamp({0}30), '
        "End_Timestamp({0}70), Correlation_ID(7)\n"
        "Domain(ROCTX_DOMAIN), Timestamp(9{0}0), ROCTX_ID(0), \n"
    )
    trace = read_text(
        "".join(line for rank in (1, 2) for line in labelled(label, rank, console.format(rank)))
    )
    assert [link[1::2] for link in linked(trace, traceformats.launches)] == [(130, 110), (230, 210)]
    assert times(trace, "markers") == {"rank 1": (1, 810), "rank 2": (1, 720)}


@pytest.mark.parametrize(
    ("ids", "calls"), [((0, 1), [1000200, 1000400]), ((2, 3), [1000200, 1000400]), ((0,), [])]
)
def test_a_copy_is_joined_only_to_the_hsa_call_that_made_it(ids, calls):
    trace = read_text(
        "1000000:1000010 5:6 hsa_init() = 0 :1\n"
        "1000100:1000110 5:6 hipInit() :2\n"
        "1000200:1000210 5:6 hsa_amd_memory_async_copy(, 64) = 0 :2\n"
        "1000400:1000410 5:6 hsa_amd_memory_async_copy(, 64) = 0 :3\n"
        "1000900:1000950 0:1 k:1:5\n" + "".join(f"100050{n}:1000600 async-copy:{n}:5\n" for n in ids)
    )
    assert [link[3] for link in linked(trace, traceformats.launches)] == calls


def test_an_opencl_device_that_fills_its_columns():
    device = "Intel(R) Core(TM) i7 CPU @ 3.40GHz"
    trace = read_text(OPENCL.replace("Fiji&nbsp;XT ", device.replace(" ", "&nbsp;")))
    assert trace.gpu.select("name", "device", "bytes").rows() == [
        ("CL_COMMAND_WRITE_BUFFER", device, 4096),
        ("blur", device, None),
    ]
