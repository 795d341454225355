// A launch's profile: its bars, its lists, and what is said about a selection's cycles.

const CAUSES = new Map({{ causes | tojson }}); // each with its meaning
const NO_COST = { share: 0, cycles: {} };

const colourName = (cause) => `cause-${cause.replace(" ", "-")}`;
const rounded = (number) => Math.round(number).toLocaleString("en");
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const cyclesOf = (cost, cause) => (cause ? cost.cycles[cause] ?? 0 : sum(Object.values(cost.cycles)));
const shortLine = ({ file, line }) => (line ? `${file.split("/").pop()}:${line}` : "");

// One program's profile, indexed. It names instructions by address, since it spans functions.
class Costs {
  constructor(program) {
    Object.assign(this, program.profile);
    this.total = sum(Object.values(this.causes));
    this.byAddress = new Map(this.instructions.map((row) => [row.address, row]));
    this.byPlace = new Map(this.lines.map((row) => [`${row.file}:${row.line}`, row]));
    this.homes = new Map(); // by address: the function's index, and the instruction's
    this.byIrLine = new Map();
    program.functions.forEach((fn, index) => fn.instructions.forEach(({ offset, lines: [line] }, at) => {
      const row = this.byAddress.get(fn.address + offset);
      if (!row) return;
      this.homes.set(row.address, [index, at]);
      const cost = this.byIrLine.get(line) ?? { share: 0, cycles: {} };
      for (const [cause, cycles] of Object.entries(row.cycles)) cost.cycles[cause] = cyclesOf(cost, cause) + cycles;
      cost.share += row.share;
      this.byIrLine.set(line, cost);
    }));
    this.waiters = grouped(this.instructions, (row) => row.awaited.map(([address]) => address));
    const most = (rows) => largest([...rows].map((row) => cyclesOf(row)));
    this.most = { code: most(this.instructions), source: most(this.lines), ir: most(this.byIrLine.values()) };
  }

  name(address) {
    return this.homes.has(address) ? `#${this.homes.get(address)[1]}` : `0x${address.toString(16)}`;
  }

  describe(address) {
    return `${this.name(address)} ${this.byAddress.get(address).text}`;
  }
}

function piece(colour, share, title = "") {
  const made = Object.assign(element("i", ""), { title });
  Object.assign(made.style, { width: percent(Math.min(share, 1), 2), background: `var(--${colour})` });
  return made;
}

// `most` cycles fill it.
function stack(cycles, most, only = null) {
  const causes = [...CAUSES.keys()].filter((cause) => cycles[cause] && (!only || cause === only));
  return element("span", "stack", ...causes.map((cause) =>
    piece(colourName(cause), cycles[cause] / most, `${cause}: ${rounded(cycles[cause])} wave-cycles`)));
}

function gutter(view, pane, cost = NO_COST) {
  const share = cyclesOf(cost, view.cause) / view.costs.total;
  return [cell(share >= 0.0005 ? percent(share) : "", 6), stack(cost.cycles, view.costs.most[pane], view.cause)];
}

const bold = (text) => element("b", "", text);
const swatch = (cause) => element("span", "swatch", piece(colourName(cause), 1));

// How busy the units are, the causes, and the main loop against its bound.
function showSummary(view) {
  const { busy, causes, loop, launch_cycles: cycles } = view.costs;
  const scope = view.inLoop && loop ? { busy: loop.busy, causes: loop.causes } : { busy, causes };
  const all = sum(Object.values(scope.causes));
  const meter = (share) => element("span", "stack track", piece("area", share));
  byId("scopes").replaceChildren(...[["Launch", false], ["Main loop", true]].slice(0, loop ? 2 : 1).map(
    ([words, inLoop]) => button("", words, () => showSummary(Object.assign(view, { inLoop })), inLoop === view.inLoop)));
  byId("scopes").append(element("span", "total", bold(rounded(cycles)), " cycles"));
  byId("units").replaceChildren(element("div", "quiet", "Units busy"), ...Object.keys(busy).filter((unit) => busy[unit]).map((unit) =>
    element("div", "entry", element("span", "name", unit), meter(scope.busy[unit]), cell(percent(scope.busy[unit], 0), 5))));
  byId("causes").replaceChildren(element("div", "quiet", "Wave-cycles by cause"), ...[...CAUSES].flatMap(([cause, meaning]) => {
    if (!causes[cause]) return [];
    const made = button("entry", swatch(cause), () => view.chooseCause(cause), cause === view.cause);
    made.append(element("span", "name", cause), cell(percent((scope.causes[cause] ?? 0) / all), 6));
    return Object.assign(made, { title: `${meaning}. Click to rank by this alone.` });
  }));
  byId("pace").replaceChildren(...(loop ? [
    meter(loop.bound / loop.cycles), " Main loop: ", bold(rounded(loop.cycles)), " cycles a round; lower bound ", bold(rounded(loop.bound)), ` (${loop.bound_by}).`,
    ...(loop.busy.matrix ? [" Matrix unit ", bold(percent(loop.busy.matrix, 0)), " busy."] : []),
    element("span", "quiet", loop.waves > 1 ? ` ${loop.waves} waves share the SIMD.` : ""),
  ] : ["No loop ran, so there is no timeline."]));
  byId("pace").title = loop
    ? `Cycles that a round needs: ${Object.entries(loop.bounds).map(([unit, n]) => `${unit} ${rounded(n)}`).join(", ")}`
    : "";
}

// Lists. A figure sorts by its value, the largest first.

const figureOf = (value, text = rounded(value)) => ({ order: -value, content: () => (value ? text : "") });

function rankedList(view, label, rows, pane, columns, more, pick) {
  const { costs, cause } = view;
  const ranked = rows.filter((row) => cyclesOf(row, cause)).sort((a, b) => cyclesOf(b, cause) - cyclesOf(a, cause));
  return {
    label,
    columns: [["share", 6], ["by cause", -10], ["mostly", -13], ...columns],
    entries: ranked.map((row) => {
      const cycles = cyclesOf(row, cause);
      const bar = { order: -cycles, content: () => stack(row.cycles, costs.most[pane], cause) };
      const share = figureOf(cycles, percent(cycles / costs.total));
      return { texts: [share, bar, Object.keys(row.cycles)[0], ...more(row)], pick: () => pick(row) };
    }),
  };
}

function hotInstructionList(view) {
  const { costs } = view;
  return rankedList(
    view, "Hot instructions", costs.instructions, "code",
    [["per run", 7], ["source", -16], ["instruction"]],
    (row) => [figureOf(cyclesOf(row, view.cause) / row.count), shortLine(costs.lines[row.source]), costs.describe(row.address)],
    (row) => view.chooseAddress(row.address),
  );
}

function hotLineList(view) {
  const { costs } = view;
  return costs.lines.some((row) => row.line) && rankedList(
    view, "Hot lines", costs.lines, "source",
    [["source", -16], ["text"]],
    (row) => [shortLine(row) || "(no line)", row.text],
    (row) => view.chooseCostedLine(row),
  );
}

function accessList(view) {
  const { costs } = view;
  const rows = costs.instructions.filter((row) => row.waited_for || row.conflicts || row.cache_lines);
  const missed = (misses, lines) => figureOf(lines && misses / lines, percent(misses / lines, 0));
  return {
    label: "Accesses",
    columns: [["awaited", 7], ["conflicts", 9], ["lines", 5], ["L1 miss", 7], ["L2 miss", 7], ["source", -16], ["instruction"]],
    entries: rows.sort((a, b) => b.waited_for - a.waited_for).map((row) => ({
      texts: [
        figureOf(row.waited_for, percent(row.waited_for / costs.total)),
        figureOf(row.conflicts / row.count),
        figureOf(row.cache_lines / row.count),
        missed(row.l1_misses, row.cache_lines),
        missed(row.l2_misses, row.cache_lines),
        shortLine(costs.lines[row.source]),
        costs.describe(row.address),
      ],
      pick: () => view.chooseAddress(row.address),
    })),
  };
}

// Of an instruction, a source line or a line of IR.
function costDetails(view, cost) {
  const { costs } = view;
  if (!costs) return [];
  if (!cost) return [paragraph("quiet", "No cycles in this launch.")];
  const total = cyclesOf(cost);
  const causes = Object.entries(cost.cycles).sort((a, b) => b[1] - a[1]).filter(([, cycles]) => cycles >= total / 200);
  const link = (words, address) => {
    const place = shortLine(costs.lines[costs.byAddress.get(address).source]);
    return button("link", code(`${words} ${costs.describe(address)}${place && ` (${place})`}`), () => view.chooseAddress(address));
  };
  const each = (number) => +(number / (cost.count ?? 1)).toFixed(1);
  const when = cost.count ? "each time" : "in all";
  const waiters = (costs.waiters.get(cost.address) ?? []).map((index) => costs.instructions[index]);
  const waitOf = (row) => row.awaited.find(([address]) => address === cost.address)[1];
  return [
    paragraph("", bold(percent(cost.share)), " of the wave-cycles",
      cost.count ? `: ${rounded(total / cost.count)} each time, in ${counted(cost.count, "run")}` : ""),
    paragraph("split", ...causes.map(([cause, cycles]) => element("span", "", swatch(cause), `${percent(cycles / total, 0)} ${cause}`))),
    ...(cost.awaited ?? []).slice(0, AWAITED_SHOWN).map(([address, cycles]) => link(`${percent(cycles / total, 0)} waiting for`, address)),
    cost.conflicts && paragraph("", `Bank conflicts cost LDS ${counted(each(cost.conflicts), "cycle")} ${when}.`),
    cost.cache_lines && paragraph("", `${counted(each(cost.cache_lines), "cache line")} ${when}: `,
      `${percent(cost.l1_misses / cost.cache_lines, 0)} miss L1, ${percent(cost.l2_misses / cost.cache_lines, 0)} miss L2.`),
    ...waiters.slice(0, AWAITED_SHOWN).map((row) => link(`${counted(Math.round(each(waitOf(row))), "cycle")} of waiting at`, row.address)),
  ].filter(Boolean);
}
