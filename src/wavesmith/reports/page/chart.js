// A canvas whose x axis counts `length` units. A drag zooms it, and a click picks.
// A kind of chart has `hover(x, y)`, `pick(x, y)` and `paint()`.

const CHART_RIGHT = 10;

class Chart {
  constructor(view, id, unzoom, left) {
    Object.assign(this, { view, left, canvas: byId(id), unzoom: byId(unzoom), drag: null });
    this.canvas.onpointerdown = (event) => {
      this.drag = [event.offsetX, event.offsetX];
      this.canvas.setPointerCapture(event.pointerId);
    };
    this.canvas.onpointermove = (event) => this.move(event.offsetX, event.offsetY);
    this.canvas.onpointerup = (event) => this.release(event.offsetY);
    this.unzoom.onclick = () => this.zoom(0, this.length);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.draw();
  }

  zoom(first, end) {
    [this.first, this.end] = [first, end];
    this.unzoom.hidden = end - first === this.length;
    this.draw();
  }

  get scale() {
    return (this.width - this.left - CHART_RIGHT) / (this.end - this.first);
  }

  xOf(unit) {
    return this.left + (unit - this.first) * this.scale;
  }

  unitAt(x) {
    const unit = Math.floor(this.first + (x - this.left) / this.scale);
    return Math.min(Math.max(unit, this.first), this.end - 1);
  }

  move(x, y) {
    this.hover(x, y);
    if (this.drag) {
      this.drag[1] = x;
      this.draw();
    }
  }

  release(y) {
    if (!this.drag) return;
    const [left, right] = this.drag.sort((a, b) => a - b);
    this.drag = null;
    if (right - left < 5) this.pick(left, y);
    else this.zoom(this.unitAt(left), this.unitAt(right) + 1);
  }

  draw() {
    const { clientWidth: width, clientHeight: height } = this.canvas;
    if (!width) return; // it is hidden
    [this.canvas.width, this.canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    this.pen = this.canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.font = "11px system-ui, sans-serif";
    Object.assign(this, { width, height, colours: {} });
    this.paint();
    if (this.drag) {
      this.pen.globalAlpha = 0.25;
      this.fill("link", this.drag[0], 0, this.drag[1] - this.drag[0], height);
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
