// Draws a view of the trace. A frame costs a search per pixel and row, however many events there are.

const GUTTER = 170;
const RULER = 24;
const ROW = 20;
const HEADING = 24;
const LANE_GAP = 8;
const MAX_EVENTS_WITH_ARROWS = 600;
const HUES = 24;

class Timeline {
  constructor(trace, canvas) {
    this.trace = trace;
    this.canvas = canvas;
    this.pen = canvas.getContext("2d", { alpha: false });
    this.from = 0;
    this.to = trace.span;
    this.scroll = 0;
    this.selected = -1;
    this.showArrows = true;
    this.matches = null;
    this.hues = Uint8Array.from(trace.labels, (label) => {
      let hash = 0;
      for (let i = 0; i < Math.min(label.length, 200); i++) hash = (hash * 31 + label.charCodeAt(i)) % 9973;
      return hash % HUES;
    });
    this.colors = Array.from({ length: HUES }, (_, hue) => `hsl(${(hue * 360) / HUES} 62% ${hue % 2 ? 76 : 68}%)`);
    this.setLayout("stream");
  }

  setLayout(by) {
    this.rowOf = this.trace[by];
    const eventsOf = groupBy(this.rowOf, this.trace.layouts[by].length);
    let top = RULER;
    let previous = null;
    this.rows = this.trace.layouts[by].map(([level, group, lane, onGpu], index) => {
      const opensGroup = group !== previous;
      top += opensGroup ? HEADING + LANE_GAP / 2 : level ? 0 : LANE_GAP;
      const row = { level, group, lane, onGpu, opensGroup, top, events: eventsOf(index) };
      previous = group;
      top += ROW;
      return row;
    });
    this.height = top + LANE_GAP;
    this.setMatches(this.matches);
  }

  // `matches` has a flag for each name, or is null. Returns how many events match.
  setMatches(matches) {
    this.matches = matches;
    const { name } = this.trace;
    const found = matches && groupBy(this.rowOf, this.rows.length, (event) => matches[name[event]]);
    this.rows.forEach((row, index) => (row.found = found?.(index)));
    return this.rows.reduce((sum, row) => sum + (row.found?.length ?? 0), 0);
  }

  get scale() {
    return Math.max(this.canvas.clientWidth - GUTTER, 1) / (this.to - this.from);
  }

  timeAt(x) {
    return this.from + (x - GUTTER) / this.scale;
  }

  eventAt(x, y) {
    const row = this.rows.find(({ top }) => top <= y + this.scroll && y + this.scroll < top + ROW);
    if (!row || x < GUTTER || y < RULER) return -1;
    const { start, end } = this.trace;
    const time = this.timeAt(x);
    for (const events of [row.found ?? [], row.events]) {
      const next = firstAfter(events, start, time);
      const before = next > 0 ? time - end[events[next - 1]] : Infinity;
      const after = next < events.length ? start[events[next]] - time : Infinity;
      if (Math.min(before, after) * this.scale <= 3) return events[before <= after ? next - 1 : next];
    }
    return -1;
  }

  draw() {
    const { canvas, pen } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    const pixels = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
    const style = getComputedStyle(canvas);
    const color = (name) => style.getPropertyValue(`--${name}`);
    const scale = this.scale;
    this.frame = { width, height, color, scale, x: (time) => GUTTER + (time - this.from) * scale };
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.font = "11px ui-monospace, monospace";
    pen.textBaseline = "middle";
    this.frame.letter = pen.measureText("m").width;
    this.fill(color("paper"), 0, 0, width, height);

    const ticks = this.ticks();
    for (const [x] of ticks) this.fill(color("rule"), x, 0, 1, height);
    const rows = this.rows.filter(({ top }) => top + ROW > this.scroll && top - HEADING < this.scroll + height);
    const drawn = [];
    for (const row of rows) {
      if (row.opensGroup) this.fill(color("panel"), 0, row.top - this.scroll - HEADING, width, HEADING - 4);
      pen.globalAlpha = row.found ? 0.2 : 1;
      this.drawEvents(row.events, row.top - this.scroll, row.found ? [] : drawn);
      pen.globalAlpha = 1;
      if (row.found) this.drawEvents(row.found, row.top - this.scroll, drawn);
    }
    this.drawArrows(drawn);
    this.drawLabels(rows, ticks);
  }

  fill(color, ...rectangle) {
    this.pen.fillStyle = color;
    this.pen.fillRect(...rectangle);
  }

  ticks() {
    const rough = Math.max(130 / this.frame.scale, 1);
    const power = 10 ** Math.floor(Math.log10(rough));
    const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rough);
    const ticks = [];
    for (let tick = Math.max(0, Math.ceil(this.from / step)); tick * step <= this.to; tick++) {
      ticks.push([Math.round(this.frame.x(tick * step)), formatTime(tick * step, step, this.to)]);
    }
    return ticks;
  }

  drawEvents(events, y, drawn) {
    const { pen, trace } = this;
    const { x, width, scale, letter } = this.frame;
    let index = firstAfter(events, trace.end, this.from - 1);
    while (index < events.length && trace.start[events[index]] <= this.to) {
      const event = events[index];
      const left = Math.max(Math.floor(x(trace.start[event])), GUTTER);
      const right = Math.max(Math.min(Math.floor(x(trace.end[event])), width), left + 1);
      this.fill(this.colors[this.hues[trace.name[event]]], left, y, right - left - (right - left > 3), ROW - 1);
      const room = Math.floor((right - left - 6) / letter);
      if (room >= 3) {
        const label = trace.labels[trace.name[event]];
        pen.fillStyle = "#14171c";
        pen.fillText(label.length > room ? `${label.slice(0, room - 1)}…` : label, left + 3, y + ROW / 2);
      }
      // Whatever else ends within the pixels just painted stays hidden.
      const next = firstAfter(events, trace.end, this.from + (right - GUTTER) / scale, index + 1);
      drawn.push(event);
      drawn.hidden = (drawn.hidden ?? 0) + next - index - 1;
      index = next;
    }
  }

  drawArrows(drawn) {
    const { pen, trace, selected } = this;
    const touching = (events) =>
      new Set(events.flatMap((event) => [trace.arrowsFrom, trace.arrowsTo].flatMap((of) => [...of(event).subarray(0, 500)])));
    const sparse = drawn.length + (drawn.hidden ?? 0) <= MAX_EVENTS_WITH_ARROWS;
    const background = touching(this.showArrows && sparse ? drawn : []);
    pen.globalAlpha = selected < 0 ? 0.6 : 0.2;
    if (background.size <= MAX_EVENTS_WITH_ARROWS) background.forEach((arrow) => this.drawArrow(arrow));
    pen.globalAlpha = 1;
    if (selected < 0) return;
    touching([selected]).forEach((arrow) => this.drawArrow(arrow));
    const [left, right] = [trace.start, trace.end].map((times) => this.clampedX(times[selected]));
    pen.strokeStyle = this.frame.color("ink");
    pen.lineWidth = 2;
    pen.strokeRect(left, this.rows[this.rowOf[selected]].top - this.scroll, Math.max(right - left, 1), ROW - 1);
  }

  clampedX(time) {
    return Math.max(-1e5, Math.min(this.frame.x(time), 1e5));
  }

  // A launch joins two starts, and a wait two ends.
  drawArrow(arrow) {
    const { pen, trace } = this;
    const ends = [trace.source[arrow], trace.target[arrow]];
    const isWait = this.rows[this.rowOf[ends[0]]].onGpu;
    const [x0, x1] = ends.map((event) => this.clampedX((isWait ? trace.end : trace.start)[event]));
    const [y0, y1] = ends.map((event) => this.rows[this.rowOf[event]].top - this.scroll + ROW / 2);
    const angle = Math.atan2(y1 - y0, x1 - x0);
    pen.strokeStyle = this.frame.color(isWait ? "wait" : "launch");
    pen.lineWidth = 1.25;
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1, y1);
    for (const side of [-0.45, 0.45]) {
      pen.moveTo(x1, y1);
      pen.lineTo(x1 - 8 * Math.cos(angle + side), y1 - 8 * Math.sin(angle + side));
    }
    pen.stroke();
  }

  drawLabels(rows, ticks) {
    const { pen } = this;
    const { color, width, height } = this.frame;
    this.fill(color("paper"), 0, 0, GUTTER - 1, height);
    for (const row of rows) {
      const y = row.top - this.scroll;
      if (row.opensGroup) {
        this.fill(color("panel"), 0, y - HEADING, GUTTER, HEADING - 4);
        pen.font = "600 12px system-ui, sans-serif";
        pen.fillStyle = color("ink");
        pen.fillText(row.group, 12, y - HEADING / 2 - 2);
      }
      pen.font = "12px system-ui, sans-serif";
      pen.fillStyle = color("faint");
      if (!row.level) pen.fillText(row.lane, 22, y + ROW / 2, GUTTER - 28);
    }
    this.fill(color("paper"), 0, 0, width, RULER);
    for (const [x, label] of ticks) {
      this.fill(color("rule"), x, 4, 1, RULER - 4);
      pen.fillStyle = color("faint");
      pen.fillText(label, x + 4, RULER / 2);
    }
  }
}
