// One round of the main loop on one SIMD: a lane for each wave, then for what the waves hold.
// A pixel of a wave's lane is shared among its causes; one of the others shows how much is held.

const LANE_LEFT = 132;
const AXIS = 18;
const TALLEST_LANE = 36;
const SHORTEST_VIEW = 16; // cycles

class Timeline extends Chart {
  constructor(view) {
    super(view, "timeline", "whole-round", LANE_LEFT);
    this.canvas.onpointerleave = () => (byId("moment").textContent = this.hint);
    this.canvas.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    this.hint = byId("moment").textContent;
  }

  reset() {
    const waves = new Map();
    const units = new Map([["matrix", []], ["LDS", []], ["memory", []]]);
    for (const [wave, address, start, end, cause, holds, until] of this.view.costs?.loop?.timeline ?? []) {
      if (!waves.has(wave)) waves.set(wave, []);
      waves.get(wave).push({ wave, address, start, end, cause });
      units.get(holds)?.push({ wave, address, start, end: until, cause: holds === "matrix" ? "in the matrix unit" : "in flight" });
    }
    this.lanes = [
      ...[...waves].map(([wave, spans]) => ({ name: `wave ${wave}`, spans })),
      ...[...units].filter(([, spans]) => spans.length).map(([unit, spans]) =>
        ({ name: unit === "matrix" ? "matrix unit" : `${unit} in flight`, spans, colour: unit === "matrix" ? unit : "area" })),
    ];
    this.length = largest([...waves.values()].map((spans) => spans.at(-1).end));
    this.canvas.hidden = byId("moment").hidden = !this.lanes.length;
    this.canvas.style.minHeight = `${AXIS + 11 * this.lanes.length}px`;
    [this.first, this.end] = [0, this.length];
    this.unzoom.hidden = true;
  }

  get laneHeight() {
    return Math.min(Math.floor((this.height - AXIS) / this.lanes.length), TALLEST_LANE);
  }

  // Of several accesses in flight, the latest.
  spanAt(x, y) {
    const time = this.first + (x - this.left) / this.scale;
    const spans = x < this.left ? [] : this.lanes[Math.floor((y - AXIS) / this.laneHeight)]?.spans ?? [];
    return spans.filter((span) => span.start <= time && time < span.end).sort((a, b) => b.start - a.start)[0];
  }

  hover(x, y) {
    const span = this.spanAt(x, y);
    byId("moment").textContent = span
      ? printable(`wave ${span.wave}, ${counted(span.end - span.start, "cycle")}, ${span.cause}: ${this.view.costs.describe(span.address)}`)
      : this.hint;
  }

  pick(x, y) {
    const span = this.spanAt(x, y);
    if (span) this.view.chooseAddress(span.address);
  }

  // It zooms about the pointer, or scrolls sideways.
  wheel(event) {
    event.preventDefault();
    const { first, end, length } = this;
    const shown = Math.min(Math.max((end - first) * 1.002 ** event.deltaY, SHORTEST_VIEW), length);
    const fixed = this.unitAt(event.offsetX);
    const from = fixed - ((fixed - first) * shown) / (end - first) + event.deltaX / this.scale;
    const start = Math.min(Math.max(from, 0), length - shown);
    this.zoom(start, start + shown);
  }

  paint() {
    const chosen = this.view.chosenAddresses();
    const height = this.laneHeight;
    this.drawAxis(AXIS + height * this.lanes.length);
    this.lanes.forEach((lane, row) => {
      const top = AXIS + row * height;
      const mark = height > 16 ? 4 : 2; // the strip under a lane, which shows the selection
      const spans = lane.spans.filter((span) => span.end > this.first && span.start < this.end);
      const most = lane.colour ? Math.round(this.drawHeld(lane, spans, top, height - mark - 1)) : 0;
      if (!lane.colour) this.drawWave(spans, top, height - mark - 1);
      this.write("quiet", lane.name + (most > 1 ? ` ≤${most}` : ""), this.left - 6, top + height / 2 + 2, "right");
      for (const { address, start, end } of spans) {
        if (chosen.has(address)) this.span("text", start, end, top + height - mark, mark - 1);
      }
    });
  }

  drawAxis(floor) {
    const least = 70 / this.scale;
    const step = Math.max([1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(least))).find((n) => n >= least), 1);
    this.write("quiet", "cycle", this.left - 12, 12, "right");
    for (let time = Math.ceil(this.first / step) * step; time <= this.end; time += step) {
      this.fill("rule", Math.floor(this.xOf(time)), 3, 1, floor - 3);
      this.write("quiet", rounded(time), this.xOf(time) + 4, 12, "left");
    }
  }

  // By pixel: how many of these spans cover it, on average.
  coverage(spans) {
    const cover = new Float32Array(Math.ceil(this.xOf(this.end)) + 1);
    for (const { start, end } of spans) {
      const [left, right] = [this.xOf(Math.max(start, this.first)), this.xOf(Math.min(end, this.end))];
      for (let x = Math.floor(left); x < right; x++) cover[x] += Math.min(right, x + 1) - Math.max(left, x);
    }
    return cover;
  }

  drawWave(spans, top, height) {
    const below = this.coverage([]);
    for (const cause of CAUSES.keys()) {
      this.pen.globalAlpha = this.view.cause && this.view.cause !== cause ? 0.15 : 1;
      this.coverage(spans.filter((span) => span.cause === cause)).forEach((share, x) => {
        if (!share) return;
        const [from, to] = [below[x], (below[x] += share)].map((each) => Math.round(each * height));
        this.fill(colourName(cause), x, top + height - to, 1, to - from);
      });
    }
    this.pen.globalAlpha = 1;
    if (this.scale < 1.5) return;
    for (const { address, start, end } of spans) {
      const [left, right] = [this.xOf(Math.max(start, this.first)), this.xOf(Math.min(end, this.end))];
      const name = this.view.costs.byAddress.get(address).text.split(" ")[0];
      this.fill("back", Math.floor(left), top, 1, height);
      if (height > 11 && this.pen.measureText(name).width + 8 < right - left) {
        this.write("on-cause", name, left + 4, top + height / 2 + 4, "left");
      }
    }
  }

  // Returns the most that are held at once, which fills the lane.
  drawHeld(lane, spans, top, height) {
    const cover = this.coverage(spans);
    const most = Math.max(largest(cover), 1);
    cover.forEach((count, x) => this.fill(lane.colour, x, top + height, 1, -Math.ceil((count / most) * height - 0.01)));
    return most;
  }
}
