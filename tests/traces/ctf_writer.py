"""Writes CTF with barectf, as both of ROCm's plug-ins do, and reads it back with Babeltrace 2.

barectf makes a C tracer from a description of the events. A generated `main` calls it once for each line of
its input, so that one build writes any trace of that description.
"""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.tools import program

STRING = {"class": "string"}
DOUBLE = {"class": "real", "size": 64, "alignment": 64}


def unsigned(size, alignment=None):
    return {"class": "uint", "size": size, "alignment": alignment or size}


def signed(size, alignment=None):
    return {"class": "sint", "size": size, "alignment": alignment or size}


def sequence(element):
    return {"class": "dynamic-array", "element-field-type": element}


U32, U64 = unsigned(32), unsigned(64)
_PROPERTIES = dict.fromkeys(("pid", "tid", "grd", "wgr", "lds", "scr", "vgpr", "sgpr", "fbar"), U32)
_METRIC = {"id": U32, "dispatch": U32, "gpu_id": U32}
_CALL = {"cid": U32, "pid": U32, "tid": U32, "args": STRING}

# A generation maps each stream class to its common context and its events.
INTERVALS = {
    "default": (
        {},
        {
            "hip_activity": {
                "device_id": U32,
                "queue_id": U64,
                "name": STRING,
                "correlation_id": U64,
                "pid": U32,
                "end": U64,
            },
            "hip_api": {**_CALL, "end": U64},
            "hip_function_name": {"correlation_id": U64, "name": STRING},
            "hsa_activity": {"pid": U32, "index": U64, "end": U64},
            "hsa_api": {**_CALL, "retval": STRING, "end": U64},
            "hsa_function_name": {"correlation_id": U64, "name": STRING},
            "kernel_event": {
                "dispatch": U32,
                "gpu_id": U32,
                "queue_id": U32,
                "queue_index": U64,
                **_PROPERTIES,
                "sig": unsigned(64, 8),
                "obj": unsigned(64, 8),
                "kernel_name": STRING,
                "dispatch_time": U64,
                "complete_time": U64,
                "end": U64,
            },
            "metric_double": {**_METRIC, "value": DOUBLE},
            "metric_name": {"id": U32, "name": STRING},
            "metric_name_end": {},
            "metric_uint64": {**_METRIC, "value": U64},
            "roctx": {"cid": U32, "pid": U32, "tid": U32, "rid": U64, "message": STRING},
        },
    )
}

_COMMON = {"_thread_id": U32, "_queue_id": U32, "_agent_id": U32, "_correlation_id": U64}
_HIP = {
    "hipLaunchKernel": {"_function_address": U64, "_numBlocks__x": U32, "_stream": U64},
    "hipMemcpy": {
        "_sizeBytes": U64,
        "_kind": {"class": "senum", "size": 32, "mappings": {"HostToDevice": [1]}},
    },
    "hipDeviceSynchronize": {},
}
BEGIN_END = {
    "hip_api": (
        {**_COMMON, "_kernel_name": STRING},
        {f"{function}{edge}": fields for function, fields in _HIP.items() for edge in ("Begin", "End")},
    ),
    "hsa_api": (_COMMON, {"hsa_init_begin": {}, "hsa_init_end": {"_retval": signed(32)}}),
    "api_ops": (
        _COMMON,
        {"hip_op_begin": {"_kernel_name": STRING}, "hip_op_end": {}, "hsa_op_begin": {}, "hsa_op_end": {}},
    ),
    "roctx": ({"_thread_id": U32}, {"roctx": {"_id": signed(64), "_msg": STRING}}),
    "profiler": (
        {
            **dict.fromkeys(("_dispatch", "_gpu_id", "_queue_id", "_queue_index"), U64),
            "_process_id": U32,
            "_thread_id": U32,
            "_kernel_id": U64,
            "_kernel_name": STRING,
            "_counter_names": sequence(STRING),
            "_counter_values": sequence(U64),
        },
        {"profiler_record": {}},
    ),
}

_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "barectf.h"
static uint64_t now;
static char *rest;
static const char *text(void) { return strsep(&rest, "\\t\\n"); }
static uint64_t integer(void) { return strtoull(text(), NULL, 10); }
static double real(void) { return strtod(text(), NULL); }
static uint64_t clock_value(void *data) { return now; }
static int is_full(void *data) { return 0; }
%(streams)s
int main(void) {
    char *line = NULL;
    size_t size;
    %(opening)s
    while (getline(&line, &size, stdin) > 0) {
        rest = line;
        int event = integer();
        now = integer();
        switch (event) { %(cases)s }
    }
    %(closing)s
}
"""
_STREAM = """
static struct barectf_NAME_ctx NAME_context;
static FILE *NAME_file;
static uint8_t NAME_buffer[PACKET];
static void NAME_open(void *data) { barectf_NAME_open_packet(&NAME_context); }
static void NAME_close(void *data) {
    barectf_NAME_close_packet(&NAME_context);
    fwrite(NAME_buffer, 1, PACKET, NAME_file);
}
"""
_OPENING = """
NAME_file = fopen("NAME_0", "wb");
barectf_init(&NAME_context, NAME_buffer, PACKET, (struct barectf_platform_callbacks){
    .default_clock_get_value = clock_value, .is_backend_full = is_full,
    .open_packet = NAME_open, .close_packet = NAME_close}, NULL);
NAME_open(NULL);
"""
_CLOSING = "if (barectf_packet_is_open(&NAME_context)) NAME_close(NULL); fclose(NAME_file);"


def _struct(fields):
    return {"class": "struct", "members": [{name: {"field-type": type_}} for name, type_ in fields.items()]}


def _read_argument(variable, type_):
    """C that reads a value from the line, and the arguments that pass it on."""
    c_type, reader = {"string": ("const char *", "text"), "real": ("double", "real")}.get(
        type_.get("element-field-type", type_)["class"], ("uint64_t", "integer")
    )
    if type_["class"] != "dynamic-array":
        return f"{c_type} {variable} = {reader}();", variable
    count = f"{variable}_count"
    loop = f"for (int i = 0; i < {count}; i++) {variable}[i] = {reader}();"
    return f"int {count} = integer(); {c_type} {variable}[64]; {loop}", f"{count}, {variable}"


class Tracer:
    def __init__(self, folder, generation, clock=None, packet_bytes=1024, byte_order="little-endian"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.events, streams, cases = {}, {}, []
        for stream, (context, events) in generation.items():
            streams[stream] = {
                "$default-clock-type-name": "default",
                "event-record-common-context-field-type": _struct(context) if context else None,
                "event-record-types": {
                    name: {"payload-field-type": _struct(fields)} for name, fields in events.items()
                },
            }
            if generation is BEGIN_END:
                untimed = {"beginning-timestamp-field-type": False, "end-timestamp-field-type": False}
                streams[stream]["$features"] = {"packet": untimed}
            for name, fields in events.items():
                types = [*context.items(), *fields.items()]
                read = [_read_argument(f"a{index}", type_) for index, (_, type_) in enumerate(types)]
                arguments = ", ".join([f"&{stream}_context", *(passed for _, passed in read)])
                call = f"{' '.join(code for code, _ in read)} barectf_{stream}_trace_{name}({arguments});"
                cases.append(f"case {len(self.events)}: {{ {call} break; }}")
                self.events[name] = (len(self.events), types)
        clocks = {"default": {"$c-type": "uint64_t", **(clock or {})}}
        trace = {
            "type": {"native-byte-order": byte_order, "clock-types": clocks, "data-stream-types": streams}
        }
        configuration = f"%YAML 1.2\n--- !<tag:barectf.org,2020/3/config>\n{json.dumps({'trace': trace})}\n"
        (self.folder / "config.yaml").write_text(configuration)

        def for_streams(code):
            return "".join(
                code.replace("NAME", name).replace("PACKET", str(packet_bytes)) for name in streams
            )

        pieces = {"streams": _STREAM, "opening": _OPENING, "closing": _CLOSING}
        source = _MAIN % {
            "cases": "\n".join(cases),
            **{key: for_streams(code) for key, code in pieces.items()},
        }
        (self.folder / "main.c").write_text(source)
        subprocess.run([program("barectf"), "generate", "config.yaml"], cwd=self.folder, check=True)
        subprocess.run(
            [program("cc"), "-w", "main.c", "barectf.c", "-o", "tracer"], cwd=self.folder, check=True
        )

    def write(self, folder, events):
        """An event is its name, its time, and its fields; one that is left out is zero or empty."""
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.folder / "metadata", folder)
        with subprocess.Popen(
            [self.folder / "tracer"], cwd=folder, stdin=subprocess.PIPE, encoding="utf-8"
        ) as tracer:
            tracer.stdin.writelines(self._line(*event) for event in events)
        assert tracer.returncode == 0
        return folder

    def _line(self, name, time, values):
        number, types = self.events[name]
        cells = [number, time]
        for field, type_ in types:
            value = values.get(
                field.removeprefix("_"), {"string": "", "dynamic-array": []}.get(type_["class"], 0)
            )
            cells += [len(value), *value] if isinstance(value, list) else [value]
        return "\t".join(map(str, cells)) + "\n"


_DUMP = """
import bt2, json, sys
def plain(field):
    scalars = {bt2._IntegerFieldConst: int, bt2._RealFieldConst: float, bt2._StringFieldConst: str}
    for kind, convert in scalars.items():
        if isinstance(field, kind):
            return convert(field)
    return [plain(item) for item in field]
for message in bt2.TraceCollectionMessageIterator(sys.argv[1]):
    if isinstance(message, bt2._EventMessageConst):
        event = message.event
        scopes = (event.payload_field, event.specific_context_field, event.common_context_field)
        fields = {name: plain(field) for scope in filter(None, scopes) for name, field in scope.items()}
        print(json.dumps([event.name, message.default_clock_snapshot.ns_from_origin, fields]))
"""


def babeltrace_python():
    """Babeltrace's bindings are built for the Python that lies beside it."""
    python = Path(program("babeltrace2")).with_name("python3")
    if (
        not python.exists()
        or subprocess.run([python, "-c", "import bt2"], capture_output=True, check=False).returncode
    ):
        pytest.skip("Babeltrace's Python bindings are not installed")
    return python


def babeltrace_events(folder):
    dump = subprocess.run([babeltrace_python(), "-c", _DUMP, folder], capture_output=True, check=True)
    return [json.loads(line) for line in dump.stdout.splitlines()]
