// Connects the mouse, the keys and the toolbar. Names reach the page only through `textContent`.

const HELP = "Wheel or W/S zooms, dragging or A/D pans, a click selects, F or a double click fills the view, 0 fits. " +
  "Enter steps through the matches. Arrows appear on zooming in: blue for a launch, orange for a wait.";
const LINKS_AT_ONCE = 500;

const byId = (id) => document.getElementById(id);
const [canvas, viewport, tooltip, search] = ["canvas", "viewport", "tooltip", "search"].map(byId);

// VS Code names its theme in a class of the body. Anywhere else the system's preference holds.
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
function applyTheme() {
  const theme = document.body.className;
  document.documentElement.classList.toggle("dark", theme.includes("vscode-") ? !theme.includes("-light") : systemIsDark.matches);
}
applyTheme();

const trace = await loadTrace();
const timeline = new Timeline(trace, canvas);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

let drawPending = false;
function redraw() {
  if (drawPending) return;
  drawPending = true;
  requestAnimationFrame(() => {
    drawPending = false;
    byId("spacer").style.height = `${Math.max(0, timeline.height - viewport.clientHeight)}px`;
    timeline.scroll = viewport.scrollTop;
    timeline.draw();
  });
}

function show(from, to) {
  const length = Math.min(Math.max(to - from, 20), Math.max(trace.span * 1.04, 20));
  timeline.from = Math.max(-0.02 * length, Math.min((from + to - length) / 2, trace.span - 0.98 * length));
  timeline.to = timeline.from + length;
  redraw();
}

function zoom(factor, about = (timeline.from + timeline.to) / 2) {
  show(about - (about - timeline.from) * factor, about + (timeline.to - about) * factor);
}

function pan(pixels) {
  show(timeline.from + pixels / timeline.scale, timeline.to + pixels / timeline.scale);
}

function fit() {
  show(-0.02 * trace.span, 1.02 * trace.span);
}

// Shows the event with `margin` times its length on either side.
function focusOn(event, margin) {
  const padding = Math.max(trace.end[event] - trace.start[event], 100) * margin;
  const { top } = timeline.rows[timeline.rowOf[event]];
  if (top < viewport.scrollTop + RULER || top + ROW > viewport.scrollTop + viewport.clientHeight) {
    viewport.scrollTop = top - viewport.clientHeight / 2;
  }
  show(trace.start[event] - padding, trace.end[event] + padding);
}

function facts(event) {
  const { group, lane } = timeline.rows[timeline.rowOf[event]];
  const times = `${formatTime(trace.end[event] - trace.start[event])} from ${formatTime(trace.start[event], 1)}`;
  return element("div", "facts", `${trace.kinds[trace.kind[event]]} · ${times} · ${group}, ${lane}`);
}

function links(title, arrows, others) {
  if (!arrows.length) return "";
  const buttons = Array.from(arrows.subarray(0, LINKS_AT_ONCE), (arrow) => {
    const button = element("button", "name", trace.labels[trace.name[others[arrow]]]);
    button.title = button.textContent;
    button.onclick = () => select(others[arrow], 2);
    return button;
  });
  const rest = arrows.subarray(LINKS_AT_ONCE);
  const more = element("button", "", `${rest.length.toLocaleString("en")} more`);
  more.onclick = () => more.replaceWith(links("", rest, others));
  return element("div", "", `${title} `, ...buttons, rest.length ? more : "");
}

function select(event, margin) {
  timeline.selected = event;
  redraw();
  if (event < 0) {
    byId("details").replaceChildren(`${trace.count.toLocaleString("en")} events over ${formatTime(trace.span)}`, element("div", "facts", HELP));
    return;
  }
  const { onGpu } = timeline.rows[timeline.rowOf[event]];
  byId("details").replaceChildren(
    element("div", "name", trace.names[trace.name[event]]),
    facts(event),
    links(onGpu ? "Launched by" : "Waited for", trace.arrowsTo(event), trace.source),
    links(onGpu ? "Waited for by" : "Launched", trace.arrowsFrom(event), trace.target),
  );
  if (margin) focusOn(event, margin);
}

let lowerNames = null;
search.oninput = () => {
  const query = search.value.trim().toLowerCase();
  lowerNames ??= trace.names.map((name, id) => [name, ...trace.symbols[id]].join("\n").toLowerCase());
  const count = timeline.setMatches(query ? Uint8Array.from(lowerNames, (name) => name.includes(query)) : null);
  byId("matches").textContent = query ? `${count.toLocaleString("en")} ${count === 1 ? "match" : "matches"}` : "";
  redraw();
};

search.onkeydown = ({ key, shiftKey }) => {
  if (key !== "Enter" || !timeline.matches) return;
  const step = shiftKey ? trace.count - 1 : 1;
  let event = timeline.selected < 0 && shiftKey ? 0 : timeline.selected;
  for (let tried = 0; tried < trace.count; tried++) {
    event = (event + step) % trace.count;
    if (timeline.matches[trace.name[event]]) return select(event, 2);
  }
};

let drag = null;
canvas.onpointerdown = (pointer) => {
  drag = { x: pointer.clientX, y: pointer.clientY, distance: 0 };
  canvas.setPointerCapture(pointer.pointerId);
};

canvas.onpointermove = (pointer) => {
  const { clientX: x, clientY: y } = pointer;
  const event = drag ? -1 : timeline.eventAt(pointer.offsetX, pointer.offsetY);
  tooltip.hidden = event < 0;
  canvas.style.cursor = drag ? "grabbing" : event < 0 ? "grab" : "pointer";
  if (drag) {
    viewport.scrollTop += drag.y - y;
    pan(drag.x - x);
    drag = { x, y, distance: drag.distance + Math.hypot(drag.x - x, drag.y - y) };
  } else if (event >= 0) {
    tooltip.replaceChildren(element("div", "name", trace.labels[trace.name[event]]), facts(event));
    tooltip.style.left = "0";
    tooltip.style.left = `${Math.max(0, Math.min(x + 12, innerWidth - tooltip.offsetWidth - 4))}px`;
    tooltip.style.top = `${Math.min(y + 16, innerHeight - tooltip.offsetHeight - 4)}px`;
  }
};

canvas.onpointerup = (pointer) => {
  if (drag && drag.distance < 4) select(timeline.eventAt(pointer.offsetX, pointer.offsetY));
  drag = null;
};
canvas.onpointercancel = () => (drag = null);
canvas.onpointerleave = () => (tooltip.hidden = true);
canvas.ondblclick = () => timeline.selected >= 0 && focusOn(timeline.selected, 0.05);

// Over the lane names the wheel scrolls, as it does anywhere else.
canvas.addEventListener("wheel", (wheel) => {
  if (wheel.offsetX < GUTTER) return;
  wheel.preventDefault();
  tooltip.hidden = true;
  const unit = wheel.deltaMode ? 20 : 1;
  if (wheel.shiftKey || Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY)) pan((wheel.deltaX || wheel.deltaY) * unit);
  else zoom(Math.exp(wheel.deltaY * unit * 0.003), timeline.timeAt(wheel.offsetX));
}, { passive: false });

const KEYS = {
  w: () => zoom(0.7),
  s: () => zoom(1 / 0.7),
  a: () => pan(-100),
  d: () => pan(100),
  f: canvas.ondblclick,
  0: fit,
  "/": () => search.focus(),
  Escape: () => select(-1),
};
document.onkeydown = (press) => {
  if (press.target === search || press.ctrlKey || press.metaKey || press.altKey || !KEYS[press.key]) return;
  press.preventDefault();
  KEYS[press.key]();
};

byId("fit").onclick = fit;
byId("layout-choice").hidden = !trace.layouts.queue;
byId("layout").onchange = ({ target }) => {
  timeline.setLayout(target.value);
  select(timeline.selected);
};
byId("arrows").onchange = ({ target }) => {
  timeline.showArrows = target.checked;
  redraw();
};
viewport.onscroll = redraw;
new ResizeObserver(redraw).observe(viewport);
systemIsDark.onchange = () => (applyTheme(), redraw());
new MutationObserver(systemIsDark.onchange).observe(document.body, { attributeFilter: ["class"] });
applyTheme();

byId("problems").hidden = !trace.problems.length;
byId("problems").firstChild.textContent = trace.skipped ? `Read in part: ${trace.skipped} skipped` : "Notes";
byId("problems").lastChild.append(...trace.problems.map((problem) => element("li", "", problem)));
select(-1);
fit();
// The toolbar works while the trace is still being unpacked, and a browser refills it on a reload.
timeline.showArrows = byId("arrows").checked;
if (search.value) search.oninput();
