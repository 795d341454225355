// The page's state, and the three panes that show source, IR and assembly.

class View {
  constructor(report) {
    this.programs = [report, report.versus].filter(Boolean);
    this.comparisons = report.comparisons ?? [];
    this.tab = report.versus ? "compare" : "live";
    Object.assign(this, { mode: "Cycles", cause: null, inLoop: false }); // for a profile
    this.timeline = new Timeline(this);
    this.plot = new Plot(this);
    this.source = new Rows("source", (row) => this.sourceRow(row), (row) => this.choosePlace(row.place));
    this.ir = new Rows("ir", (line) => this.irRow(line), (line) => this.chooseLine(line));
    this.code = new Rows("code", (row) => this.codeRow(row), (row) => this.chooseInstruction(row.at));
    this.list = new Rows("list", (entry) => this.listRow(entry), (entry) => this.pickEntry(entry));
    this.code.afterDrawing = () => this.plot.draw();

    const titles = this.programs.map(({ file, target, options }) =>
      [`${file} for ${target}`, ...Object.entries(options).map((each) => each.join("="))].join(", "));
    byId("program").append(...titles.map((title) => element("option", "", title)));
    byId("program").onchange = () => this.openProgram();
    byId("function").onchange = () => this.openFunction();
    byId("find").oninput = () => this.find(byId("find").value);
    byId("find").onkeydown = (event) => {
      if (event.key === "Enter") this.step(event.shiftKey ? -1 : 1);
    };
    byId("next").onclick = () => this.step(1);
    byId("previous").onclick = () => this.step(-1);
    document.onkeydown = (event) => this.press(event);
    this.openProgram();
  }

  openProgram() {
    const program = this.programs[byId("program").selectedIndex];
    const names = program.functions.map((each) => each.name);
    this.costs = program.profile && new Costs(program);
    if (!this.costs?.causes[this.cause]) this.cause = null;
    byId("function").replaceChildren(...names.map((name) => element("option", "", name)));
    byId("function").selectedIndex = Math.max(names.indexOf(this.facts?.name ?? this.costs?.kernel), 0);
    this.showMode();
    this.timeline.reset();
    this.openFunction();
  }

  // With a profile, the chart and the gutters show either cycles or registers.
  showMode() {
    this.showsCycles = Boolean(this.costs) && this.mode === "Cycles";
    document.body.classList.toggle("cycles", this.showsCycles);
    byId("modes").hidden = !this.costs;
    byId("profile").hidden = !this.showsCycles;
    byId("chart").hidden = this.showsCycles;
    byId("modes").replaceChildren(...["Cycles", "Registers"].map((mode) =>
      button("", mode, () => this.restyle({ mode }), mode === this.mode)));
    if (this.costs) showSummary(this);
  }

  restyle(changes) {
    Object.assign(this, changes);
    this.showMode();
    for (const rows of [this.source, this.ir, this.code]) rows.refresh();
    this.timeline.draw();
    this.showLists();
  }

  openFunction() {
    const program = this.programs[byId("program").selectedIndex];
    const facts = (this.facts = new Facts(program, program.functions[byId("function").selectedIndex], this.costs));
    Object.assign(this, { pressure: facts.pressure[0], at: null, held: null, marked: [], liveByPlace: new Map() });
    Object.assign(this, { lines: new Set(), places: new Set(), markedSet: new Set(), related: new Set() });
    this.plot.reset();
    this.showFigures(facts.resources);
    const sourceRows = Object.keys(program.sources).flatMap((file) => this.sourceRows(file));
    byId("source-pane").hidden = !sourceRows.length;
    byId("ir-pane").hidden = !program.ir.length;
    this.source.show(sourceRows);
    this.ir.show(program.ir.map((_, index) => index + 1));
    this.code.show(facts.instructions.flatMap(({ label }, at) => [
      ...(label ? [{ at, label }] : []),
      { at },
      ...(facts.notes.has(at) ? [{ at, note: facts.notes.get(at) }] : []),
    ]));
    this.chooseBank(facts.pressure[0]);
  }

  showFigures(used) {
    const figure = (number, words, isBad) =>
      element("span", isBad ? "bad" : "", element("b", "", number.toLocaleString("en")), ` ${words}`);
    byId("advice").textContent = used?.advice.join(" ") ?? "";
    byId("figures").replaceChildren(
      ...(used ? [
        figure(used.occupancy, `of ${used.most_waves} waves`),
        figure(used.vgprs, used.agprs ? `VGPRs (${used.agprs} AGPRs)` : "VGPRs"),
        figure(used.sgprs, "SGPRs"),
        figure(used.lds_bytes, "B LDS"),
        figure(used.scratch_bytes, "B scratch", used.scratch_bytes > 0),
      ] : []),
      figure(this.facts.instructions.length, "instructions"),
    );
  }

  // The counts that the plot draws a line at, from the top.
  levels() {
    const { pressure, facts } = this;
    const levels = [[pressure.limit, "limit", "spill"]];
    const limit = facts.resources?.limits.find((each) => each.resource === pressure.bank);
    if (limit?.excess && !(pressure.bank === "VGPRs" && facts.resources.agprs)) {
      levels.push([limit.used - limit.excess, `${facts.resources.next_occupancy} waves`, "matrix"]);
    }
    return levels.sort((a, b) => b[0] - a[0]);
  }

  // Rows.

  sourceRows(file) {
    const { positions, sources } = this.facts.program;
    const named = [...Object.values(positions), ...(this.costs?.lines ?? [])].flatMap((each) => (each.file === file ? [each.line] : []));
    const numbers = [...new Set([...Object.keys(sources[file]).map(Number), ...named])];
    const isFound = Object.keys(sources[file]).length > 0;
    const rows = numbers.sort((a, b) => a - b).map((number) => {
      const place = `${file}:${number}`;
      const indices = this.facts.codeOfPlace.get(place) ?? [];
      const [waits, moves] = [["wait"], ["spill", "reload"]].map((k) => this.facts.countOf(indices, ...k));
      return { place, number, text: sources[file][number] ?? "", size: indices.length, waits, moves };
    });
    return [{ heading: isFound ? file : `${file} (not found: use --source-dir)` }, ...rows];
  }

  sourceRow({ heading, place, number, text, size, waits, moves }) {
    if (heading !== undefined) return ["label", heading];
    return [
      this.places.has(place) ? "chosen" : "",
      ...(this.showsCycles ? gutter(this, "source", this.costs.byPlace.get(place)) : [
        cell(size || "", 4),
        cell(waits || "", 2, "number wait"),
        ...(this.facts.spills.length ? [cell(moves || "", 3, "number spill")] : []),
        cell(this.liveByPlace.get(place) ?? "", 3, "number memory"),
      ]),
      cell(number, 4),
      element("span", "", text),
    ];
  }

  irRow(line) {
    const { facts } = this;
    return [
      this.lines.has(line) ? "chosen" : "",
      ...(this.showsCycles && byId("source-pane").hidden ? gutter(this, "ir", this.costs.byIrLine.get(line)) : []),
      cell(line, String(facts.program.ir.length).length),
      cell(line in facts.divergence.divergent ? "◆" : "", 1, "divergent"),
      element("span", facts.codeOfLine.has(line) ? "" : "quiet", facts.irText(line).replace(/^\s+/, " ")),
    ];
  }

  codeRow({ at, label, note }) {
    if (label) return ["label", `${label}:`];
    const { facts, pressure } = this;
    const { text, unit, depth } = facts.instructions[at];
    const isPlain = !this.related.has(at) && !this.markedSet.has(at);
    const shade = at === this.at ? "chosen" : isPlain ? "" : this.related.has(at) ? "related" : "marked";
    const live = pressure && !note ? pressure.counts[at] : "";
    return [
      shade,
      cell(note ? "" : `#${at}`, String(facts.instructions.length).length + 1),
      ...(this.showsCycles
        ? gutter(this, "code", note ? NO_COST : facts.costOf(facts.instructions[at]))
        : [cell(live, pressure ? 3 : 0, live > pressure?.limit ? "number over" : "number")]),
      cell("│".repeat(Math.min(depth, 2)), 2, "loop"),
      note
        ? element("span", `note ${note.kind}`, `  ${note.text}`)
        : element("span", facts.notes.get(at)?.kind ?? unit.replace("scalar ", ""), text),
    ];
  }

  listRow(entry) {
    const cells = entry.texts.map((text, column) => columnCell(text, this.columns[column][1]));
    return [entry === this.entry ? "chosen" : "", ...cells];
  }

  codeInView() {
    const [first, end] = this.code.inView();
    return [this.code.items[first]?.at ?? 0, this.code.items[end - 1]?.at ?? 0];
  }

  // The lists.

  showLists() {
    const lists = Object.entries(this.showsCycles ? PROFILE_LISTS : LISTS).map(([name, make]) => [name, make(this)]).filter(([, list]) => list);
    const [tab, open] = lists.find(([name]) => name === this.tab) ?? lists[0];
    byId("tabs").replaceChildren(...lists.map(([name, { label }]) => {
      const made = button("", label, () => this.openTab(name), name === tab);
      return Object.assign(made, { id: `tab-${name}`, role: "tab" });
    }));
    this.columns = open.columns;
    byId("list-head").replaceChildren(...open.columns.map(([heading, width], column) =>
      Object.assign(columnCell(heading, width), { title: "Sort", onclick: () => this.sort(column) })));
    this.list.show(open.entries);
  }

  openTab(name) {
    this.tab = name;
    this.sortedBy = null;
    this.list.box.scrollTop = 0;
    this.showLists();
  }

  sort(column) {
    const sign = this.sortedBy === column ? -1 : 1;
    const { compare } = new Intl.Collator("en", { numeric: true });
    this.sortedBy = sign > 0 ? column : null;
    const order = (a, b) => (a.order === undefined ? compare(a, b) : a.order - b.order);
    this.list.show(this.list.items.sort((a, b) => sign * order(a.texts[column], b.texts[column])));
  }

  pickEntry(entry) {
    this.entry = entry;
    entry.pick();
    this.list.refresh();
  }

  // Choosing.

  chooseBank(pressure) {
    this.pressure = pressure;
    byId("banks").replaceChildren(...this.facts.pressure.map((each) =>
      button("", `${each.bank}: peak ${each.peak}`, () => this.chooseBank(each), each === pressure)));
    byId("limit").textContent = pressure
      ? `live before spilling. The limit is ${pressure.limit}, ${pressure.limit_reason}.`
      : "A code object does not say which values are live.";
    this.chooseInstruction(this.showsCycles ? this.hottest() : pressure?.peak_at ?? 0);
    this.showLists();
  }

  hottest() {
    const shares = this.facts.instructions.map((each) => this.facts.costOf(each)?.share ?? 0);
    return shares.indexOf(largest(shares));
  }

  chooseCause(cause) {
    if (this.tab !== "lines") this.tab = "hot";
    this.list.box.scrollTop = 0;
    this.restyle({ cause: cause === this.cause ? null : cause, sortedBy: null });
  }

  // It may be in another function, or in one that the report leaves out.
  chooseAddress(address) {
    if (!this.costs.homes.has(address)) return;
    const [index, at] = this.costs.homes.get(address);
    if (index !== byId("function").selectedIndex) {
      byId("function").selectedIndex = index;
      this.openFunction();
    }
    this.chooseInstruction(at);
  }

  chooseCostedLine(row) {
    const members = this.costs.instructions.filter((each) => this.costs.lines[each.source] === row);
    this.chooseAddress(members.reduce((a, b) => (b.share > a.share ? b : a)).address);
    if (row.file in this.facts.program.sources) this.choosePlace(`${row.file}:${row.line}`);
    else if (row.line) this.chooseLine(row.line);
  }

  chosenAddresses() {
    const { address, instructions } = this.facts;
    return new Set((this.at === null ? this.marked : [this.at]).map((at) => address + instructions[at].offset));
  }

  chooseInstruction(at) {
    const related = (this.facts.notes.get(at)?.related ?? []).map(([, other]) => other);
    this.liveAt = at;
    this.liveByPlace = new Map();
    for (const [line, registers] of this.pressure ? this.facts.liveAt(this.pressure, at) : []) {
      const place = this.facts.placeOf(line);
      this.liveByPlace.set(place, (this.liveByPlace.get(place) ?? 0) + registers);
    }
    this.highlight({ at, lines: this.facts.instructions[at].lines, marked: this.marked, related });
    byId("details").replaceChildren(...instructionDetails(this, at));
    if (this.tab === "live" && !this.showsCycles) this.showLists();
    else if (this.pressure) byId("tab-live")?.replaceChildren(liveList(this).label);
  }

  chooseLine(line) {
    this.highlight({ lines: [line], marked: this.facts.codeOfLine.get(line) ?? [], plotted: true });
    byId("details").replaceChildren(...lineDetails(this, line));
  }

  chooseSpill(spill) {
    if (spill.bank !== this.pressure.bank) {
      this.chooseBank(this.facts.pressure.find((each) => each.bank === spill.bank));
    }
    const marked = [...spill.stores, ...spill.reloads].sort((a, b) => a - b);
    this.highlight({ lines: [spill.line], marked, plotted: true });
    byId("details").replaceChildren(lineLink(this, spill.line), ...spillDetails(this, spill));
  }

  choosePlace(place) {
    if (place === undefined) return;
    const lines = this.ir.items.filter((line) => this.facts.placeOf(line) === place);
    this.highlight({ lines, place, marked: this.facts.codeOfPlace.get(place) ?? [], plotted: true });
    byId("details").replaceChildren(...placeDetails(this, place));
  }

  // `marked` instructions are those that the arrows step through.
  highlight({ at = null, lines, place, marked, related = [], plotted = false }) {
    if (plotted) byId("find").value = "";
    Object.assign(this, { at, marked, markedSet: new Set(marked), related: new Set(related) });
    this.lines = new Set(lines);
    this.places = at === null ? this.facts.placesOf(lines) : this.facts.placesOfCode(this.facts.instructions[at]);
    if (place) this.places.add(place);
    this.held = plotted && this.pressure ? this.facts.heldBy(this.pressure, this.lines) : null;
    const rank = marked.indexOf(at) + 1;
    const total = `${rank ? `${rank} of ` : ""}${marked.length}`;
    byId("matches").textContent = marked.length || byId("find").value ? `${total} marked` : "";
    this.source.reveal((row) => this.places.has(row.place));
    this.ir.reveal((line) => this.lines.has(line));
    this.code.reveal((row) => (at === null ? this.markedSet.has(row.at) : row.at === at));
    this.timeline.draw();
  }

  find(query) {
    byId("find").value = query;
    this.marked = query.trim() ? this.facts.find(query.trim()) : [];
    const from = this.at ?? 0;
    this.chooseInstruction(this.marked.find((at) => at >= from) ?? this.marked[0] ?? from);
  }

  step(direction) {
    const ordered = direction > 0 ? this.marked : [...this.marked].reverse();
    const next = ordered.find((at) => this.at === null || (at - this.at) * direction > 0) ?? ordered[0];
    if (next !== undefined) this.chooseInstruction(next);
  }

  press(event) {
    const move = (by) => {
      const at = (this.at ?? this.codeInView()[0]) + by;
      if (at in this.facts.instructions) this.chooseInstruction(at);
    };
    const action = {
      ArrowDown: () => move(1),
      ArrowUp: () => move(-1),
      n: () => this.step(1),
      p: () => this.step(-1),
      "/": () => byId("find").select(),
    }[event.key];
    if (action && !event.target.matches("input, select") && !event.ctrlKey && !event.metaKey) {
      event.preventDefault();
      action();
    }
  }
}

new View(JSON.parse(byId("document").textContent));
