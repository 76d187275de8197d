import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import traceformats
from tests.traces.made_up import (
    CALLS_HEADER,
    CASES,
    KERNEL_TIMES,
    KERNELS,
    KERNELS_HEADER,
    linked,
    problems,
    read_text,
    times,
    write,
)
from traceformats.readers.containers import source

ROWS = list(csv.reader(KERNELS.splitlines()))


def resaved(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def with_times(spell, **dialect):
    return resaved(
        [ROWS[0], *([*row[:8], spell(row[8]), spell(row[9]), row[10]] for row in ROWS[1:])], **dialect
    )


SAVED = {
    "as written": KERNELS,
    "CRLF": resaved(),
    "CR": resaved(lineterminator="\r"),
    "BOM": KERNELS.encode("utf-8-sig"),
    "UTF-16": KERNELS.encode("utf-16"),
    "gzip": gzip.compress(KERNELS.encode()),
    "semicolons": resaved(delimiter=";"),
    "tabs": resaved(delimiter="\t"),
    "all quoted": resaved(quoting=csv.QUOTE_ALL),
    "title": "Run 3, Tuesday, again\n\n" + KERNELS,
    "empty rows": KERNELS.replace("\n", "\n\n,,,,,,,,,,\n"),
    "no last line end": KERNELS.rstrip(),
    "upper-case header": KERNELS_HEADER.upper() + KERNELS.removeprefix(KERNELS_HEADER),
    "header twice": KERNELS + KERNELS_HEADER,
    "columns reversed": resaved([row[::-1] for row in ROWS]),
    "index column": resaved([[index or "", *row] for index, row in enumerate(ROWS)]),
    "empty columns": resaved([[*row, "", ""] for row in ROWS]),
    "padding": KERNELS.replace('",', '" , '),
    "grouped digits": with_times(lambda time: f"{int(time):,}"),
    "German digits": with_times(lambda time: f"{int(time):,}".replace(",", ".") + ",00", delimiter=";"),
    "floats": with_times(lambda time: f"{time}.0"),
    "exact exponents": with_times(lambda time: f"{time[0]}.{time[1:]}E+15"),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_ways_people_save_a_table(tmp_path, way):
    trace = traceformats.read(write(tmp_path, "saved", SAVED[way]))
    assert (times(trace), trace.skipped, trace.notes) == (KERNEL_TIMES, [], [])


def test_rounded_times_are_reported_and_not_summed():
    trace = read_text(KERNELS.replace("1550151853021701,1550151853022501", "1.55015E+15,1.55015E+15"))
    assert problems(trace) == [(3, "rounded-time")]
    assert list(times(trace)) == ["scale(float*, int)"]
    with pytest.raises(
        traceformats.TraceError, match=r"trace:2: Start_Timestamp is 1.55015E\+15: a spreadsheet has rounded"
    ):
        read_text(with_times(lambda time: "1.55015E+15"))


def test_times_cut_to_fifteen_digits_are_reported():
    trace = read_text(with_times(lambda time: f"{time[:12]}0000000"))
    assert [problem.code for problem in trace.skipped] == ["rounded-time"]


def test_short_rows_are_refused_with_both_counts():
    with pytest.raises(
        traceformats.TraceError, match=r"short_rows.csv:2: the row has 19 fields, but the header has 21"
    ):
        traceformats.read(CASES / "short_rows.csv")


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        (",2,1550151853021701", ",2,2,1550151853021701", "broken-record"),
        (",2,1550151853021701", ",1550151853021701", "broken-record"),
        ('float)",2,1550151853021701,1550151853022501,64', "fl", "broken-record"),
        ("1550151853021701", "soon", "broken-record"),
        ("1550151853021701", "", "broken-record"),
        ("1550151853021701", "9" * 25, "broken-record"),
        ("1550151853022501", "1550151853", "end-before-start"),
    ],
)
def test_a_broken_row_costs_only_itself(old, new, code):
    trace = read_text(KERNELS.replace(old, new))
    assert (times(trace), problems(trace)) == ({"scale(float*, int)": (2, 4000)}, [(3, code)])


def test_lines_are_counted_across_blocks_of_both_kinds(monkeypatch):
    monkeypatch.setattr(source, "BLOCK_BYTES", 1000)
    rows = [f'"K",1,1,1,7,{line},"k",{line},{line},{line + 5},64\n' for line in range(2, 200)]
    rows[50], rows[120] = "\n", "broken\n"
    trace = read_text(KERNELS_HEADER + "".join(rows))
    assert trace.gpu["line"].to_list() == trace.gpu["start"].to_list() == sorted({*range(2, 200)} - {52, 122})
    assert problems(trace) == [(122, "broken-record")]


def test_a_cut_gzip_gives_its_good_rows(tmp_path):
    rows = "".join(f'"K",1,1,1,7,{n},"k",{n},{n * 7919},{n * 7919 + 5},64\n' for n in range(5000))
    trace = traceformats.read(
        write(tmp_path, "t.gz", gzip.compress((KERNELS_HEADER + rows).encode())[:-3000])
    )
    calls, total = times(trace)["k"]
    assert 4000 < calls < 5000 and total == 5 * calls
    assert problems(trace) == [(None, "cut-short")]


@pytest.mark.parametrize("message", ['say "hi" now', 'a "b", c', '"', "two\nlines", "5, 6"])
def test_marker_text_that_rocprofv3_does_not_escape(message):
    rows = "".join(f'"MARKER_CORE_API","{text}",7,7,1,10,30\n' for text in (message, "next"))
    assert times(read_text(CALLS_HEADER + rows), "markers") == {message: (1, 20), "next": (1, 20)}


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(
            st.text("ab,;\"<>( 'é\n", min_size=1).map(lambda text: f"k{text}k"), st.integers(0, 2**63 - 2)
        ),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
)
def test_any_names_and_times_survive(kernels, delimiter):
    rows = [["K", 1, 1, 1, 7, 1, name, 1, start, start + 1, 64] for name, start in kernels]
    trace = read_text(resaved([ROWS[0], *rows], delimiter=delimiter))
    assert trace.gpu.select("symbol", "start").rows() == kernels


def test_statistics_with_commas_in_names():
    expected = {"void k<1, 2>(int, float)": (1, 40)}
    assert times(traceformats.read(CASES / "commas.stats.csv")) == expected
    assert times(read_text((CASES / "commas.stats.csv").read_text().replace('"', ""))) == expected


def test_counters_per_kernel_and_gpu():
    trace = read_text(
        "Index,KernelName,gpu-id,grd,SQ_WAVES,FETCH_SIZE,BeginNs,EndNs\n"
        "0,k.kd,0,64,10,0.5,100,110\n1,k.kd,0,64,30,1.5,200,230\n2,k.kd,1,64,7,0,300,301\n"
    )
    counters = [tuple(entry.values()) for entry in traceformats.summarize(trace)["counters"]]
    assert counters == [
        ("k", "GPU 0", "FETCH_SIZE", 2, 2.0, 1.0),
        ("k", "GPU 0", "SQ_WAVES", 2, 40.0, 20.0),
        ("k", "GPU 1", "FETCH_SIZE", 1, 0.0, 0.0),
        ("k", "GPU 1", "SQ_WAVES", 1, 7.0, 7.0),
    ]


def test_a_dispatch_with_two_counters_is_one_call():
    header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp\n"
    assert times(read_text(header + "1,1,k,A,1.0,10,50\n1,1,k,B,2.0,10,50\n")) == {"k": (1, 40)}


def test_kernels_with_nothing_measured_name_the_option():
    with pytest.raises(traceformats.TraceError, match="--timestamp on"):
        read_text("Index,KernelName,gpu-id,grd\n0,k,0,64\n")


def test_rocprofv2_trace_files(tmp_path):
    ends = "Start_Timestamp,End_Timestamp,Correlation_ID\n\n"
    write(
        tmp_path,
        "hip_api_trace_a.csv",
        f'Domain,Function,{ends}HIP_API_DOMAIN,"hipLaunchKernel","k<1, 2>",10,20,1\n'
        'HIP_API_DOMAIN,"hipMemcpy",30,90,2\n',
    )
    write(
        tmp_path,
        "roctx_trace_a.csv",
        'Domain,ROCTX_ID,Message,Timestamp\n\nROCTX_DOMAIN,0,"step",5\nROCTX_DOMAIN,0,,95\n',
    )
    operations = (
        'HIP_OPS_DOMAIN,"KernelExecution","k<1, 2>",25,50,1\nHIP_OPS_DOMAIN,"CopyDeviceToHost",,55,85,2\n'
    )
    path = write(
        tmp_path,
        "hcc_ops_trace_a.csv",
        f"Domain,Operation,Kernel_Name,{ends.replace('End', 'Stop')}{operations}",
    )
    trace = traceformats.read(path)
    assert linked(trace, traceformats.launches) == [
        ("k<1, 2>", 25, "hipLaunchKernel", 10),
        ("CopyDeviceToHost", 55, "hipMemcpy", 30),
    ]
    assert (times(trace, "copies"), times(trace, "markers")) == (
        {"CopyDeviceToHost": (1, 30)},
        {"step": (1, 90)},
    )
    assert not trace.skipped


@pytest.mark.parametrize(("unit", "start", "duration"), [("ns", "1500", "250"), ("us", "1.500", "0.250")])
def test_nsight_reports(tmp_path, unit, start, duration):
    interval = f"Start ({unit}),Duration ({unit})"
    write(
        tmp_path,
        "r_cuda_api_trace.csv",
        f"{interval},Name,Result,CorrID,Pid,Tid\n0,{duration},cudaMemcpy_v3020,0,4,9,9\n",
    )
    text = (
        f"Processing [r.sqlite] with [cuda_gpu_trace.py]...\n\n"
        f"{interval},CorrId,GrdX,Bytes (MB),Device,Strm,Name\n"
        f'{start},{duration},3,8,None,V100 (0),7,"k(int, int)"\n'
        f"{start},{duration},4,,2.500,V100 (0),7,[CUDA memcpy Host-to-Device]\n"
    )
    trace = traceformats.read(write(tmp_path, "r_cuda_gpu_trace.csv", text))
    assert trace.gpu.select("kind", "start", "end", "bytes").rows() == [
        ("kernel", 1500, 1750, None),
        ("copy", 1500, 1750, 2_500_000),
    ]
    assert linked(trace, traceformats.launches) == [("[CUDA memcpy Host-to-Device]", 1500, "cudaMemcpy", 0)]


STATISTICS = "Name,Calls,TotalDurationNs,AverageNs\nsum,1,30,30\nb,2,40,20\nmax,6,11,2\n"


@pytest.mark.parametrize(
    "added",
    [
        "Total,9,81,\n",
        "TOTAL:,,81,\n",
        "Gesamt,9,81,9\n",
        "Average,3,27,17\n",
        "Sum,9,81,52\nAverage,3,27,17\nMedian,2,30,20\nMax,6,40,30\n",
        "\nMean,,,17\n",
    ],
)
def test_rows_added_to_statistics_are_not_kernels(added):
    trace = read_text(STATISTICS + added)
    assert times(trace) == {"sum": (1, 30), "b": (2, 40), "max": (6, 11)}
    assert (trace.skipped, len(trace.notes)) == ([], len(added.split()))


def test_a_total_may_be_sorted_to_the_top():
    trace = read_text("Name,Calls,TotalDurationNs\nTotal,3,70\nAverage,1.5,35\nb,2,40\na,1,30\n")
    assert times(trace) == {"a": (1, 30), "b": (2, 40)}


@pytest.mark.parametrize(
    "added",
    [
        ",,,,,,Total,,4650455559065903,4650455559070703,\n",
        "x,4,4,4,21,6,Sum,6,4650455559065903,4650455559070703,192\n",
        "x,4,1.3,1.3,7,2,Average,2,1550151853021968,1550151853023568,64\n",
        ",,,,,,Total time,,,,192\n",
        "Total,,,,,,,,4650455559065903,4650455559070703,192\n",
        ",Average:,1600\r\n",
    ],
)
def test_rows_added_to_a_trace_are_not_kernels(added):
    trace = read_text(KERNELS + added)
    assert (times(trace), trace.skipped, len(trace.notes)) == (KERNEL_TIMES, [], 1)


@pytest.mark.parametrize("added", [",Total,,40", "1,Total,0,40", "0.5,Average,0,20", ",,,40"])
def test_rows_added_to_counters_are_not_counted(added):
    trace = read_text(f"Index,KernelName,gpu-id,SQ_WAVES\n0,k,0,10\n1,k,0,30\n{added}\n")
    assert trace.counters["value"].to_list() == [10, 30]


def test_a_kernel_or_a_marker_may_be_called_total():
    assert times(read_text(KERNELS.replace("void add<1, 2>(int, float)", "Total")))["Total"] == (1, 800)
    rows = "".join(f"MARKER,{name},7,7,1,{at},90\n" for name, at in (("a", 20), ("b", 30), ("Total", 10)))
    assert times(read_text(CALLS_HEADER + rows), "markers")["Total"] == (1, 80)


def test_the_target_regions_of_one_function_stay_distinct():
    rows = "".join(f"__omp_offloading_32_6b6b_main_l{line}.kd,1,{line}\n" for line in (18, 41))
    assert times(read_text("Name,Calls,TotalDurationNs\n" + rows)) == {
        "main [l18]": (1, 18),
        "main [l41]": (1, 41),
    }


def test_what_is_a_counter():
    trace = read_text(
        "Dispatch_ID,Kernel_Name,GPU_ID,LDS_Per_Workgroup,LDSBankConflict,Kernel_ID_1,wave_size_2,obj_2,"
        "ScratchWaveslots,TCC_HIT[3]\n0,k,0,1,1,1,1,1,1,1\n"
    )
    assert trace.counters["counter"].to_list() == ["LDSBankConflict", "ScratchWaveslots", "TCC_HIT[3]"]


def test_a_prefix_does_not_decide_what_statistics_count():
    header = "Name,Calls,TotalDurationNs\n"
    assert times(read_text(header + "hipFree,1,5\n", "kernel.hip_stats.csv"), "api") == {"hipFree": (1, 5)}
    assert times(read_text(header + "cuSolve,1,5\n", "marker_kernel_stats.csv")) == {"cuSolve": (1, 5)}


@pytest.mark.parametrize("remark", ["", "Processing [r.sqlite] with [/opt/reports/a_sum.py]... \n"])
def test_the_reports_that_nsys_stats_prints_together(remark):
    def report(count, name, *rows):
        return f"{remark}Time (%),Total Time (ns),{count},Avg (ns),StdDev (ns),{name}\n" + "".join(
            f"50.0,{total},2,1.0,0.0,{label}\n" for label, total in rows
        )

    reports = [
        report("Instances", "Style,Range", ("PushPop,:step", 90)),
        report("Num Calls", "Name", ("poll", 80)),
        report("Num Calls", "Name", ("cudaMalloc", 70)),
        "SKIPPED: r.sqlite does not contain OpenMP event data.\n",
        report("Instances", "Name", ("k", 60), ("j", "?")),
        report("Count", "Operation", ("[CUDA memset]", 50)),
        report("Instances", "Category,Operation", ("CUDA_KERNEL,k", 60), ("MEMORY_OPER,[CUDA memset]", 50)),
        f"{remark}Total (MB),Count,Avg (MB),StdDev (MB),Operation\n4.0,2,2.0,0.0,[CUDA memset]\n",
    ]
    text = "\n".join(reports)
    trace = read_text(text)
    assert [times(trace, key) for key in ("markers", "api", "kernels", "copies")] == [
        {":step": (2, 90)},
        {"poll": (2, 80), "cudaMalloc": (2, 70)},
        {"k": (2, 60)},
        {"[CUDA memset]": (2, 50)},
    ]
    assert problems(trace) == [(text[: text.index("?")].count("\n") + 1, "broken-record")]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_lists_of_events_that_nsys_stats_prints_together(order, newline):
    kernels = "Start (ns),Duration (ns),CorrId,Bytes (byte),Device,Strm,Name\n20,5,3,,V100 (0),7,k\n"
    reports = [
        "Start (ns),Duration (ns),Name,Result,CorrID,Pid,Tid\n10,2,cudaLaunchKernel,0,3,9,9\n",
        "SKIPPED: r.sqlite does not contain NVTX data.\n",
        kernels,
        kernels,
        "Total Time (ns),Instances,StdDev (ns),Name\n5,1,0,k\n",
    ]
    text = "".join(f"Processing [r.sqlite] with [a.py]... \n{report}\n" for report in reports[::order])
    trace = read_text(text.replace("\n", newline))
    assert (times(trace), trace.skipped) == ({"k": (1, 5)}, [])
    assert linked(trace, traceformats.launches) == [("k", 20, "cudaLaunchKernel", 10)]
    assert text.splitlines()[trace.api["line"].item() - 1].startswith("10,2,")


def test_nsight_statistics_of_calls_and_kernels_in_one_table():
    trace = read_text(
        "Total Time (ns),Instances,StdDev (ns),Category,Operation\n"
        "9,1,0,CUDA_API,cudaFree\n5,1,0,CUDA_KERNEL,k\n"
    )
    assert (times(trace), times(trace, "api")) == ({"k": (1, 5)}, {"cudaFree": (1, 9)})


def test_a_missing_column_is_named():
    with pytest.raises(traceformats.TraceError, match="the header on line 1 has no column for end times"):
        read_text(resaved([row[:9] for row in ROWS]))


NSIGHT = "Start ({0}),Duration ({0}),CorrId,Strm,Name\n1,2,1,7,k<a<b>>(int[2])\n"


@pytest.mark.parametrize(("unit", "scale"), [("nsec", 1), ("usec", 10**3), ("MS", 10**6), ("seconds", 10**9)])
def test_units_of_time(unit, scale):
    assert read_text(NSIGHT.format(unit)).gpu.select("start", "end").rows() == [(scale, 3 * scale)]


@pytest.mark.parametrize("unit", ["min", "ps", "cycles"])
def test_an_unknown_unit_is_not_taken_for_nanoseconds(unit):
    with pytest.raises(traceformats.TraceError, match=rf"unit of the column 'Start \({unit}\)'"):
        read_text(NSIGHT.format(unit))


@pytest.mark.parametrize("unit", ["ns", "us"])
def test_a_cut_inside_the_last_name_makes_no_new_kernel(unit):
    text = NSIGHT.format(unit)
    row = text.splitlines()[1]
    assert read_text(text + row).gpu.height == 2
    for rest in ("<", "<a<b>", "<a<b>>(int[2]"):
        trace = read_text(f"{text}1,2,1,7,k{rest}")
        assert (trace.gpu.height, problems(trace)) == (1, [(3, "cut-short")])


@pytest.mark.parametrize("kernel", ["k", '"k(int, a)"', "k(int, a)", "k<1, 2>(int, a)"])
def test_rocprofv2_adds_a_kernel_to_a_launch(kernel):
    header = "Domain,Function,Start_Timestamp,End_Timestamp,Correlation_ID\n"
    assert times(read_text(f"{header}HIP_API_DOMAIN,hipLaunchKernel,{kernel},1,5,3\n"), "api") == {
        "hipLaunchKernel": (1, 4)
    }


@pytest.mark.parametrize(
    "interval",
    ["0,0", "0,1550151853022201", "7,9223372036854775807", "-9223372036854775807,9223372036854775807"],
)
def test_a_time_that_no_gpu_gave_is_not_summed(interval):
    trace = read_text(KERNELS.replace("1550151853021201,1550151853022201", interval))
    assert (times(trace)["scale(float*, int)"], problems(trace)) == ((1, 3000), [(2, "broken-record")])
    assert traceformats.summarize(trace)["gpus"][0]["idle_ns"] == 500


def test_a_trace_may_start_at_zero():
    trace = read_text(NSIGHT.format("s").replace("\n1,2", "\n0,90") + "91,100,2,7,j\n")
    assert (trace.gpu.height, trace.skipped) == (2, [])


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize(
    "title",
    [
        "Start (ms)",
        "End (ms)",
        "Duration (us)",
        "Duration (min)",
        "Gap (ms)",
        "Total time (s)",
        "Count",
        "Start",
        "End",
        "Duration",
        "Function",
        "Direction",
        "Message",
    ],
)
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Index,KernelName,gpu-id,pid,tid,BeginNs,EndNs", "0,k,0,7,7,1001,4001"),
        ("Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp", "1,k,1001,4001"),
        ("Start (ns),Duration (ns),CorrId,Strm,Name", "1001,3000,1,7,k"),
        ("Name,Calls,TotalDurationNs", "k,1,3000"),
    ],
)
def test_a_column_added_in_a_spreadsheet_changes_nothing(header, row, title, first):
    trace = read_text(f"{title},{header}\n0.5,{row}\n" if first else f"{header},{title}\n{row},0.5\n")
    assert (times(trace), trace.markers.height, trace.counters.height) == ({"k": (1, 3000)}, 0, 0)


@pytest.mark.parametrize("title", ["Name", "Start (ns)", "duration (ns)"])
def test_a_second_column_of_the_same_title_is_refused(title):
    with pytest.raises(traceformats.TraceError, match="is ambiguous"):
        read_text(f"{title},Start (ns),Duration (ns),CorrId,Strm,Name\n5,1001,3000,1,7,k\n")


def test_a_file_that_ends_as_a_quoted_number_opens():
    trace = read_text('Agent_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n1,k,"1","5"\n1,k,"7","')
    assert (times(trace), problems(trace)) == ({"k": (1, 4)}, [(3, "broken-record")])
