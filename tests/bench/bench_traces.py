"""Summaries of large traces beside the script that a user would write, as whole processes, and the timeline.

python -m tests.bench.bench_traces [--events N] [--only csv,json,ctf,scale,timeline] [--keep FOLDER]
"""

import argparse
import compileall
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import traceformats
import warplens
from tests.tools import WARPLENS, program
from tests.traces import ctf_writer
from tests.traces.made_up import kineto_event

KERNELS = [
    f"void app::stage_{n}<{('float', 'double')[n % 2]}, {2 ** (n % 9)}>(float*, float const*, int, long)"
    for n in range(200)
]

PANDAS = """
import json, sys, pandas
totals = {}
for path in sys.argv[1:]:
    rows = pandas.read_csv(path)
    rows["duration"] = rows["End_Timestamp"] - rows["Start_Timestamp"]
    name = "Kernel_Name" if "Kernel_Name" in rows else "Function"
    table = rows.groupby(name)["duration"].agg(["count", "sum", "min", "max", "mean"])
    totals |= table.sort_values("sum", ascending=False)["sum"].to_dict()
print(json.dumps(totals))
"""
JSON_LOAD = """
import collections, json, sys
durations = collections.defaultdict(list)
with open(sys.argv[1]) as file:
    for event in json.load(file)["traceEvents"]:
        if event["ph"] == "X":
            durations[event["name"]].append(round(event["dur"] * 1000))
print(json.dumps({name: sum(each) for name, each in durations.items()}))
"""
JSON_LOAD_ROCPROF = JSON_LOAD.replace('event["ph"]', 'event.get("ph")').replace(
    'round(event["dur"] * 1000)', 'int(event["args"]["DurationNs"])'
)
BABELTRACE = """
import bt2, collections, json, sys
totals, names, kernels, begun = collections.Counter(), {}, {}, {}
for message in bt2.TraceCollectionMessageIterator(sys.argv[1]):
    if type(message) is not bt2._EventMessageConst:
        continue
    event, now = message.event, message.default_clock_snapshot.ns_from_origin
    name = event.name
    if name == "hip_api":
        fields = event.payload_field
        kernel, _, correlation = str(fields["args"]).split(", ", 10)[10].rpartition(", ")
        kernels[int(correlation)] = kernel
        totals[names[int(fields["cid"])]] += int(fields["end"]) - now
    elif name == "hip_activity":
        fields = event.payload_field
        totals[kernels.pop(int(fields["correlation_id"]))] += int(fields["end"]) - now
    elif name == "hip_function_name":
        names[int(event["correlation_id"])] = str(event["name"])
    else:
        key = name.startswith("hip_op"), int(event.common_context_field["correlation_id"])
        if name.endswith(("Begin", "begin")):
            begun[key] = now, str(event.payload_field["kernel_name"]) if key[0] else name[:-5]
        else:
            start, what = begun.pop(key)
            totals[what] += now - start
print(json.dumps(totals))
"""
FRAMES = """async () => {
    const canvas = document.getElementById("canvas"), times = [];
    const frame = () => new Promise(requestAnimationFrame);
    for (let step = 0; step < 120; step++) {
        const before = await frame().then(() => performance.now());
        const deltaY = step < 60 ? -70 : 70;
        canvas.dispatchEvent(new WheelEvent("wheel", {deltaY, clientX: 800, clientY: 200}));
        await frame();
        times.push(performance.now() - before);
    }
    return times.sort((a, b) => a - b);
}"""


def dispatches(count):
    """Each is a correlation id, a kernel, a stream, and the start and end of the call and of the kernel."""
    rng, now = random.Random(1), 1_550_151_853_029_637
    for number in range(1, count + 1):
        latency, length = rng.randrange(4000, 9000), rng.randrange(500, 20_000)
        yield number, rng.choice(KERNELS), number % 4, now, now + 3000, now + latency, now + latency + length
        now += rng.randrange(5000, 9000)


def write_kernel_csv(path, count):
    with path.open("w") as file:
        file.write(
            '"Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name",'
            '"Correlation_Id","Start_Timestamp","End_Timestamp","LDS_Block_Size","Scratch_Size","VGPR_Count",'
            '"Accum_VGPR_Count","SGPR_Count","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z",'
            '"Grid_Size_X","Grid_Size_Y","Grid_Size_Z"\n'
        )
        for number, kernel, stream, _, _, start, end in dispatches(count):
            lane = f'"Agent {2 + stream % 2}",{stream},{stream}'
            file.write(f'"KERNEL_DISPATCH",{lane},834304,{number},10,"{kernel}",{number},{start},{end},')
            file.write("0,0,8,0,16,64,1,1,1024,1024,1\n")


def write_api_csv(path, count):
    with path.open("w") as file:
        file.write(
            '"Domain","Function","Process_Id","Thread_Id","Correlation_Id","Start_Timestamp","End_Timestamp"\n'
        )
        for number, _, _, start, end, _, _ in dispatches(count):
            file.write(f'"HIP_RUNTIME_API","hipLaunchKernel",834304,834304,{number},{start},{end}\n')


def write_kineto(path, count):
    """An operator, the launch inside it, the kernel, and the two ends of a flow."""

    def micros(nanoseconds):
        return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"

    def event(category, name, ids, start, end, arguments):
        return (
            f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {ids},\n    "ts": {micros(start)}, '
            f'"dur": {micros(end - start)},\n    "args": {{\n      {arguments}\n    }}\n  }},\n'
        )

    def flow(phase, number, ids, moment):
        return (
            f'  {{\n    "ph": "{phase}", "id": {number}, {ids}, "ts": {micros(moment)},\n'
            '     "cat": "ac2g", "name": "ac2g"\n  },\n'
        )

    with path.open("w") as file:
        file.write('{\n  "schemaVersion": 1,\n  "traceEvents": [\n')
        for number, kernel, stream, called, returned, start, end in dispatches(count // 5):
            host, device, ids = '"pid": 9, "tid": 9', f'"pid": 0, "tid": {stream}', f'"External id": {number}'
            file.write(
                event("cpu_op", "aten::mm", host, called - 500, returned + 500, f'{ids}, "Ev Idx": {number}')
            )
            ids += f', "correlation": {number}'
            file.write(
                event("cuda_runtime", "cudaLaunchKernel", host, called, returned, f'{ids}, "cbid": 211')
            )
            shape = '"registers per thread": 72, "shared memory": 0, "grid": [8, 16, 5], "block": [128, 1, 1]'
            file.write(
                event(
                    "kernel", kernel, device, start, end, f'{ids}, "device": 0, "stream": {stream}, {shape}'
                )
            )
            file.write(flow("s", number, host, called) + flow("f", number, device, start))
        file.write(
            '  {"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 1}\n  ]\n}\n'
        )


def write_kineto_kernels(path, count):
    """What is left of a trace once a script has picked its kernels."""
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [')
        for number, kernel, stream, _, _, start, end in dispatches(count):
            event = kineto_event(
                "kernel",
                kernel,
                start / 1000,
                (end - start) / 1000,
                0,
                stream,
                device=0,
                stream=stream,
                correlation=number,
                grid=[8, 16, 5],
                block=[128, 1, 1],
            )
            file.write(", " * (number > 1) + json.dumps(event))
        file.write("]}")


def write_rocprof_json(path, count):
    """The launch, the kernel, and the two ends of a flow."""

    def event(name, lane, thread, start, end, **more):
        arguments = {
            "BeginNs": start,
            "EndNs": end,
            **more,
            "pid": lane,
            "tid": thread,
            "Name": name,
            "DurationNs": end - start,
        }
        head = f'"pid":{lane},"tid":{thread},"ts":"{start // 1000}","dur":"{(end - start) // 1000}"'
        lines = ",\n".join(f'    "{key}":"{value}"' for key, value in arguments.items())
        return f',{{"ph":"X","name":"{name}",{head},\n  "args":{{\n{lines}\n  }}\n}}\n\n'

    def flow(phase, number, lane, thread, moment):
        ids = f'"id":{number},"pid":{lane},"tid":{thread}'
        return f',{{"ts":{moment // 1000},"ph":"{phase}","cat":"DataFlow",{ids},"name":"dep"}}\n'

    with path.open("w") as file:
        file.write('{ "traceEvents":[{}\n')
        for number, kernel, stream, called, returned, start, end in dispatches(count // 4):
            file.write(event("hipLaunchKernel", 2, 9, called, returned, args="( stream(0x2a) )"))
            file.write(event(kernel, 6, stream, start, end, **{"dev-id": 0, "queue-id": stream}))
            file.write(flow("s", number, 2, 9, returned) + flow("t", number, 6, stream, start))
        file.write("]}\n")


def interval_events(count):
    yield "hip_function_name", 0, {"correlation_id": 1, "name": "hipLaunchKernel"}
    for number, kernel, stream, called, returned, start, end in dispatches(count // 2):
        shape = "{z=1, y=1, x=256}, {z=1, y=1, x=64}"
        arguments = f"0x201010, {shape}, 0x7ffd04fafbe8, 0, {stream}, {kernel}, {number}"
        yield "hip_api", called, {"cid": 1, "pid": 9, "tid": 9, "args": arguments, "end": returned}
        # A stream's times must not go back, so the kernel starts as the call returns.
        fields = {"queue_id": stream, "name": "KernelExecution", "correlation_id": number, "pid": 9}
        yield "hip_activity", returned, {**fields, "end": returned + end - start}


def begin_end_events(count):
    for number, kernel, stream, called, returned, _, _ in dispatches(count // 4):
        ids = {"thread_id": 9, "queue_id": stream, "correlation_id": number}
        yield "hipLaunchKernelBegin", called, {**ids, "kernel_name": kernel, "stream": stream}
        yield "hipLaunchKernelEnd", returned, {**ids, "kernel_name": kernel, "stream": stream}
        yield "hip_op_begin", returned, {**ids, "kernel_name": kernel}
        yield "hip_op_end", returned + 1500, ids


def measure(command, repeats):
    """The best wall seconds, CPU seconds and peak megabytes, and the output."""
    runs = []
    for _ in range(repeats):
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        runs.append((time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024))
    return [min(figures) for figures in zip(*runs, strict=True)], json.loads(output)


def summary(path, repeats=3):
    return measure([*WARPLENS, "trace", "summary", path, "--format", "json"], repeats)


def show(title, tool, figures, base):
    wall, cpu, memory = figures
    ratios = " | ".join(f"{figure / ours:.1f}" for figure, ours in zip(figures, base, strict=True))
    print(f"| {title} | {tool} | {wall:.2f} | {cpu:.2f} | {memory:,.0f} | {ratios} |", flush=True)


def compare(title, path, peer_name, peer_command, repeats=3):
    ours, result = summary(path)
    theirs, totals = measure(peer_command, repeats)
    found = {
        entry["name"]: entry["total_ns"] for key in ("kernels", "api", "operators") for entry in result[key]
    }
    assert found == totals
    show(title, "warplens", ours, ours)
    show(title, peer_name, theirs, ours)


def made(path, write, count):
    if not path.exists():
        write(path, count)
    return path


def time_timeline(trace, page):
    from playwright.sync_api import sync_playwright

    began = time.perf_counter()
    subprocess.run([*WARPLENS, "trace", "timeline", trace, "-o", page], check=True)
    figures = {
        "Writing the page (s)": time.perf_counter() - began,
        "Its size (MB)": page.stat().st_size / 1e6,
    }
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu"]
        ).new_page()
        began = time.perf_counter()
        tab.goto(page.as_uri())
        tab.get_by_text("events over").wait_for()
        figures["Opening it (s)"] = time.perf_counter() - began
        for title, query in (("zooming", ""), ("zooming in a search", "stage_1")):
            tab.fill("#search", query)
            frames = tab.evaluate(FRAMES)
            figures[f"Median frame, {title} (ms)"] = frames[len(frames) // 2]
            figures[f"95th percentile frame, {title} (ms)"] = frames[len(frames) * 95 // 100]
    print("\n| Timeline in Chromium, without a GPU | |\n| --- | ---: |")
    for title, figure in figures.items():
        print(f"| {title} | {figure:.1f} |")


def run(folder, count, parts):
    def run_files():
        kernels = made(folder / "run_kernel_trace.csv", write_kernel_csv, count // 2)
        return kernels, made(folder / "run_hip_api_trace.csv", write_api_csv, count // 2)

    print(
        f"| {count:,} events | Tool | Wall (s) | CPU (s) | Memory (MB) "
        "| Wall, relative | CPU, relative | Memory, relative |"
    )
    print("| --- | --- |" + " ---: |" * 6)
    if "csv" in parts:
        kernels = made(folder / "only_kernel_trace.csv", write_kernel_csv, count)
        compare("CSV, kernels", kernels, "pandas", [sys.executable, "-c", PANDAS, kernels])
        compare(
            "CSV, kernels and calls", run_files()[0], "pandas", [sys.executable, "-c", PANDAS, *run_files()]
        )
    if "json" in parts:
        for title, name, write, script in (
            ("Kineto JSON", "kineto.json", write_kineto, JSON_LOAD),
            ("Kineto JSON, kernels", "kernels.json", write_kineto_kernels, JSON_LOAD),
            ("rocprof v1 JSON", "results.json", write_rocprof_json, JSON_LOAD_ROCPROF),
        ):
            trace = made(folder / name, write, count)
            compare(title, trace, "`json.load`", [sys.executable, "-c", script, trace])
    if "ctf" in parts:
        generations = {
            "intervals": (ctf_writer.INTERVALS, interval_events),
            "begin and end": (ctf_writer.BEGIN_END, begin_end_events),
        }
        for title, (generation, events) in generations.items():
            if not (folder / title).exists():
                ctf_writer.Tracer(folder / f"{title} tracer", generation, packet_bytes=1 << 18).write(
                    folder / title, events(count)
                )
            peer = [ctf_writer.babeltrace_python(), "-c", BABELTRACE, folder / title]
            compare(f"CTF, {title}", folder / title, "Babeltrace's bindings", peer, repeats=1)
    if "scale" in parts:
        base, _ = summary(made(folder / "only_kernel_trace.csv", write_kernel_csv, count))
        large, _ = summary(made(folder / "large_kernel_trace.csv", write_kernel_csv, 10 * count), repeats=1)
        show("CSV, kernels", "warplens", base, base)
        show("CSV, ten times as many", "warplens", large, base)
    if "timeline" in parts:
        time_timeline(run_files()[0], folder / "timeline.html")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--only", default="csv,json,ctf,scale,timeline")
    parser.add_argument(
        "--keep", type=Path, help="an existing folder in which to keep the traces for another run"
    )
    options, _ = parser.parse_known_args()
    for package in (traceformats, warplens):  # As an installation does, and as the peers are.
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as folder:
        run((options.keep or Path(folder)).resolve(), options.events, options.only.split(","))


if __name__ == "__main__":
    main()
