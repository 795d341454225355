// Live registers along the code, above a strip for each kind of event. A pixel shows its maximum.

const PLOT_LEFT = 64;
const PLOT_TOP = 16;
const STRIP = 11;

class Plot extends Chart {
  constructor(view) {
    super(view, "plot", "unzoom", PLOT_LEFT);
  }

  reset() {
    const { facts } = this.view;
    const marks = (kind) => [...facts.notes].flatMap(([at, note]) => (note.kind === kind ? [at] : [])).sort((a, b) => a - b);
    const matrix = facts.instructions.flatMap((each, at) => (each.unit === "matrix" ? [at] : []));
    const looped = facts.instructions.flatMap((each, at) => (each.depth ? [at] : []));
    const kinds = ["wait", "nop", "spill", "reload"].map((kind) => [kind, marks(kind)]);
    this.strips = [["loop", looped], ["matrix", matrix], ...kinds].filter(([, all]) => all.length);
    this.canvas.style.height = facts.pressure.length ? "" : `${STRIP * this.strips.length + 6}px`;
    this.length = facts.instructions.length;
    [this.first, this.end] = [0, this.length];
    this.unzoom.hidden = true;
  }

  hover(x) {
    const { facts, pressure } = this.view;
    const at = this.unitAt(x);
    const live = pressure ? `${pressure.counts[at]} live at ` : "";
    byId("readout").textContent = printable(`${live}#${at} ${facts.instructions[at].text}`);
  }

  pick(x) {
    this.view.chooseInstruction(this.unitAt(x));
  }

  paint() {
    const { height } = this;
    const floor = height - STRIP * this.strips.length - 4;
    const [top, bottom] = this.view.codeInView();
    this.span("panel", top, bottom + 1, 0, height);
    if (this.view.pressure) this.drawPressure(this.view.pressure, floor);
    this.strips.forEach(([kind, marks], row) => {
      const y = floor + 3 + row * STRIP;
      this.write(kind, kind === "matrix" ? kind : `${kind}s`, PLOT_LEFT - 6, y + 8, "right");
      let next = 0; // the first instruction that could show beside the last one drawn
      for (const at of marks) {
        if (at < next) continue;
        this.span(kind, at, at + 1, y, STRIP - 3);
        next = at + Math.floor(0.5 / this.scale);
      }
    });
    if (this.view.at !== null) this.span("text", this.view.at + 0.5, this.view.at + 0.5, 0, height);
  }

  drawPressure(pressure, floor) {
    const { peak, limit, counts } = pressure;
    const most = Math.max(limit < 1.5 * peak ? limit : 0, peak, 1);
    const yOf = (count) => floor - (count / most) * (floor - PLOT_TOP);
    const right = this.xOf(this.end);
    for (let x = PLOT_LEFT; x < right; x++) {
      const [first, last] = [this.unitAt(x), this.unitAt(x + 0.999)];
      const highest = (values) => values.slice(first, last + 1).reduce((a, b) => Math.max(a, b));
      const count = highest(counts);
      this.fill("area", x, yOf(count), 1, floor - yOf(count));
      if (count > limit) this.fill("spill", x, yOf(count), 1, yOf(limit) - yOf(count));
      const held = this.view.held ? highest(this.view.held) : 0;
      const thickness = Math.max(floor - yOf(held), held ? 4 : 0);
      this.fill("link", x, floor - thickness, 1, thickness);
    }
    this.write("quiet", "0", PLOT_LEFT - 6, floor - 1, "right");
    let taken = -Infinity; // the height of the last line
    for (const [count, words, colour] of this.view.levels().filter(([count]) => count <= most)) {
      this.fill(colour, PLOT_LEFT, yOf(count), right - PLOT_LEFT, 1);
      const y = yOf(count);
      this.write(colour, count, PLOT_LEFT - 6, Math.max(y, taken + 11) + 4, "right");
      this.write(colour, words, right - 2, y - taken < 14 ? y + 11 : y - 3, "right");
      taken = y;
    }
    if (this.first <= pressure.peak_at && pressure.peak_at < this.end) {
      const x = Math.min(this.xOf(pressure.peak_at + 0.5) - 4, right - 220);
      const isAbove = x > this.xOf(pressure.peak_at + 0.5) - 5;
      this.write("text", `${isAbove ? "▾ " : ""}peak ${peak}`, x, yOf(peak) - 4, "left");
    }
  }
}
