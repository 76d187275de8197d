// Unpacks the trace, and indexes it. An event is its number in the order of start times.

async function loadTrace() {
  const text = atob(document.getElementById("data").textContent);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const buffer = await new Response(unpacked).arrayBuffer();

  let at = 4 + new DataView(buffer).getUint32(0, true);
  const trace = JSON.parse(new TextDecoder().decode(new Uint8Array(buffer, 4, at - 4)));
  for (const [name, length, isFloat] of trace.arrays) {
    trace[name] = new (isFloat ? Float64Array : Uint32Array)(buffer, at, length);
    at += trace[name].byteLength;
  }

  trace.count = trace.gap.length;
  trace.start = trace.gap;
  trace.end = trace.duration;
  trace.span = 1;
  for (let event = 0, time = 0; event < trace.count; event++) {
    trace.start[event] = time += trace.start[event];
    trace.span = Math.max(trace.span, (trace.end[event] += time));
  }
  trace.arrowsFrom = groupBy(trace.source, trace.count);
  trace.arrowsTo = groupBy(trace.target, trace.count);
  return trace;
}

// A counting sort. The result maps a key to the indexes that have it, in their order; `keep` filters them.
function groupBy(keys, keyCount, keep = () => true) {
  const bounds = new Uint32Array(keyCount + 2);
  for (let i = 0; i < keys.length; i++) if (keep(i)) bounds[keys[i] + 2]++;
  for (let key = 2; key < bounds.length; key++) bounds[key] += bounds[key - 1];
  const members = new Uint32Array(bounds[keyCount + 1]);
  for (let i = 0; i < keys.length; i++) if (keep(i)) members[bounds[keys[i] + 1]++] = i;
  return (key) => members.subarray(bounds[key], bounds[key + 1]);
}

// The first index from `low` whose event has a time past `time`. In a row both starts and ends ascend.
function firstAfter(events, times, time, low = 0) {
  let high = events.length;
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (times[events[middle]] > time) high = middle;
    else low = middle + 1;
  }
  return low;
}

const UNITS = [[1e9, "s"], [1e6, "ms"], [1e3, "µs"], [1, "ns"]];

// Shows as many decimals as it takes to tell times `step` apart.
function formatTime(time, step = Math.abs(time) / 1000, largest = Math.abs(time)) {
  const [scale, unit] = UNITS.find(([size]) => largest >= size) ?? UNITS.at(-1);
  const decimals = Math.max(0, Math.ceil(Math.log10(scale / Math.max(step, 1)) - 1e-9));
  return `${(time / scale).toFixed(decimals)} ${unit}`;
}
