// Elements, and lists that draw only the rows in view.

const ROW_HEIGHT = 18;
const byId = (id) => document.getElementById(id);
const printable = (text) => String(text).replaceAll("\t", "    ").replace(/\p{C}/gu, "?");
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  made.className = classes;
  made.append(...children.map((child) => (child instanceof Node ? child : printable(child))));
  return made;
}

function cell(text, characters, classes = "number") {
  const made = element("span", classes, text);
  made.style.width = `${characters}ch`;
  return made;
}

function button(classes, content, action, isSelected) {
  const made = element("button", classes, content);
  made.onclick = action;
  if (isSelected !== undefined) made.setAttribute("aria-selected", isSelected);
  return made;
}

class Rows {
  // `draw` gives an item's classes and then its cells.
  constructor(id, draw, pick) {
    this.box = byId(id);
    this.sheet = this.box.appendChild(element("div", ""));
    this.items = [];
    this.drawn = new Map(); // by index
    this.draw = draw;
    this.afterDrawing = () => {};
    this.box.onscroll = () => this.fill();
    this.box.onclick = (event) => {
      const row = event.target.closest(".row");
      if (row && getSelection().isCollapsed) pick(this.items[row.dataset.index]);
    };
    new ResizeObserver(() => this.fill()).observe(this.box);
  }

  show(items) {
    this.items = items;
    this.sheet.style.height = `${items.length * ROW_HEIGHT}px`;
    this.refresh();
  }

  inView() {
    const top = this.box.scrollTop;
    const end = Math.ceil((top + this.box.clientHeight) / ROW_HEIGHT);
    return [Math.floor(top / ROW_HEIGHT), Math.min(end, this.items.length)];
  }

  refresh() {
    this.drawn.clear();
    this.sheet.replaceChildren();
    this.fill();
  }

  // Rows that stay in view are left alone, so that a click or a selection in them survives.
  fill() {
    const [first, end] = this.inView();
    for (const [index, row] of this.drawn) {
      if (index < first || index >= end) {
        row.remove();
        this.drawn.delete(index);
      }
    }
    for (let index = end - 1; index >= first; index--) {
      if (this.drawn.has(index)) continue;
      const [classes, ...cells] = this.draw(this.items[index]);
      const row = element("div", `row ${classes}`, ...cells);
      row.dataset.index = index;
      row.style.top = `${index * ROW_HEIGHT}px`;
      this.sheet.insertBefore(row, this.drawn.get(index + 1) ?? null);
      this.drawn.set(index, row);
    }
    this.afterDrawing();
  }

  // Scrolls to the first item that passes the test, unless one is well in view.
  reveal(test) {
    const [first, end] = this.inView();
    const index = this.items.findIndex(test);
    if (index >= 0 && !this.items.slice(first + 1, end - 2).some(test)) {
      this.box.scrollTop = index * ROW_HEIGHT - this.box.clientHeight / 2;
    }
    this.refresh();
  }
}
