// Live registers along the code, above a strip for each kind of event. A pixel shows its maximum.

const PLOT_LEFT = 64;
const PLOT_RIGHT = 10;
const PLOT_TOP = 16;
const STRIP = 11;

class Plot {
  constructor(view) {
    this.view = view;
    this.canvas = byId("plot");
    this.drag = null;
    this.canvas.onpointerdown = (event) => {
      this.drag = [event.offsetX, event.offsetX];
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => this.move(event.offsetX);
    this.canvas.onpointerup = () => this.release();
    byId("unzoom").onclick = () => this.zoom(0, this.view.facts.instructions.length);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  reset() {
    const { facts } = this.view;
    const marks = (kind) => [...facts.notes].flatMap(([at, note]) => (note.kind === kind ? [at] : [])).sort((a, b) => a - b);
    const matrix = facts.instructions.flatMap((each, at) => (each.unit === "matrix" ? [at] : []));
    const looped = facts.instructions.flatMap((each, at) => (each.depth ? [at] : []));
    const kinds = ["wait", "nop", "spill", "reload"].map((kind) => [kind, marks(kind)]);
    this.strips = [["loop", looped], ["matrix", matrix], ...kinds].filter(([, all]) => all.length);
    this.canvas.style.height = facts.pressure.length ? "" : `${STRIP * this.strips.length + 6}px`;
    [this.first, this.end] = [0, facts.instructions.length];
    byId("unzoom").hidden = true;
  }

  zoom(first, end) {
    [this.first, this.end] = [first, end];
    byId("unzoom").hidden = end - first === this.view.facts.instructions.length;
    this.draw();
  }

  get scale() {
    return (this.width - PLOT_LEFT - PLOT_RIGHT) / (this.end - this.first);
  }

  xOf(at) {
    return PLOT_LEFT + (at - this.first) * this.scale;
  }

  instructionAt(x) {
    const at = Math.floor(this.first + (x - PLOT_LEFT) / this.scale);
    return Math.min(Math.max(at, this.first), this.end - 1);
  }

  move(x) {
    const { facts, pressure } = this.view;
    const at = this.instructionAt(x);
    const live = pressure ? `${pressure.counts[at]} live at ` : "";
    byId("readout").textContent = printable(`${live}#${at} ${facts.instructions[at].text}`);
    if (this.drag) {
      this.drag[1] = x;
      this.draw();
    }
  }

  release() {
    if (!this.drag) return;
    const [left, right] = this.drag.sort((a, b) => a - b);
    this.drag = null;
    if (right - left < 5) this.view.chooseInstruction(this.instructionAt(left));
    else this.zoom(this.instructionAt(left), this.instructionAt(right) + 1);
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.pen = this.canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    this.colours = {};
    this.width = width;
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
    if (this.drag) {
      this.pen.globalAlpha = 0.25;
      this.fill("link", this.drag[0], 0, this.drag[1] - this.drag[0], height);
    }
  }

  drawPressure(pressure, floor) {
    const { peak, limit, counts } = pressure;
    const most = Math.max(limit < 1.5 * peak ? limit : 0, peak, 1);
    const yOf = (count) => floor - (count / most) * (floor - PLOT_TOP);
    const right = this.xOf(this.end);
    for (let x = PLOT_LEFT; x < right; x++) {
      const [first, last] = [this.instructionAt(x), this.instructionAt(x + 0.999)];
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

  span(colour, first, end, y, height) {
    if (end <= this.first || first >= this.end) return;
    const left = Math.floor(this.xOf(Math.max(first, this.first)));
    const right = Math.floor(this.xOf(Math.min(end, this.end)));
    this.fill(colour, left, y, Math.max(right - left, 1), height);
  }

  fill(colour, x, y, width, height) {
    this.pen.fillStyle = this.colour(colour);
    this.pen.fillRect(x, y, width, height);
  }

  write(colour, text, x, y, side) {
    [this.pen.fillStyle, this.pen.textAlign] = [this.colour(colour), side];
    this.pen.fillText(text, x, y);
  }

  colour(name) {
    return (this.colours[name] ??= getComputedStyle(this.canvas).getPropertyValue(`--${name}`));
  }
}
