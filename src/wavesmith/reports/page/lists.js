// The lists under the code. Each gives its label, its columns with their widths, and its entries:
// the text of each column (or its `content` and the `order` to sort it in), and what a click does.

const loopMark = (facts, at) => "↻".repeat(facts.instructions[at].depth);
const placeAt = (facts, at) => [...facts.placesOfCode(facts.instructions[at])][0]?.split("/").pop() ?? "";

function liveList(view) {
  const { facts, pressure } = view;
  if (!pressure) return null;
  const at = view.liveAt;
  return {
    label: `Live at ${at === pressure.peak_at ? "the peak" : `#${at}`}: ${pressure.counts[at]}`,
    columns: [[pressure.bank, 6], ["line", 6], ["source", -20], ["value"]],
    entries: facts.liveAt(pressure, at).map(([line, registers]) => ({
      texts: [registers, line > 0 ? line : "", facts.shortPlace(line), facts.value(line)],
      pick: () => view.chooseLine(line),
    })),
  };
}

function spillList(view) {
  const { facts, pressure } = view;
  const total = facts.spills.reduce((sum, spill) => sum + spill.registers, 0);
  return pressure && {
    label: `Spills: ${total}`,
    columns: [["spilled", 9], ["to", -10], ["moves", 5], ["in loops", 8], ["source", -20], ["value"]],
    entries: facts.spills.map((spill) => {
      const moves = [...spill.stores, ...spill.reloads];
      const what = [counted(spill.registers, spill.bank.slice(0, -1)), spill.home];
      const where = [facts.shortPlace(spill.line), facts.value(spill.line)];
      return {
        texts: [...what, moves.length, facts.inLoops(moves), ...where],
        pick: () => view.chooseSpill(spill),
      };
    }),
  };
}

function waitList(view) {
  const { facts } = view;
  return {
    label: `Waits: ${facts.waits.length}`,
    columns: [["#", 6], ["loop", -4], ["for", -13], ["distance", 8], ["source", -20], ["reason"]],
    entries: facts.waits.map(({ at, awaited, reason }) => {
      const known = awaited.filter((each) => each.access !== null);
      const units = known.map((each) => facts.instructions[each.access].unit).join(", ");
      const distance = known.length ? Math.min(...known.map((each) => each.distance)) : "";
      return {
        texts: [at, loopMark(facts, at), units, distance, placeAt(facts, at), reason],
        pick: () => view.chooseInstruction(at),
      };
    }),
  };
}

function nopList(view) {
  const { facts } = view;
  return {
    label: `Nops: ${facts.hazards.length}`,
    columns: [["#", 6], ["loop", -4], ["idle", 5], ["source", -20], ["reason"]],
    entries: facts.hazards.map(({ at, wait_states: states, reason }) => ({
      texts: [at, loopMark(facts, at), states, placeAt(facts, at), reason],
      pick: () => view.chooseInstruction(at),
    })),
  };
}

function loopList(view) {
  const { facts } = view;
  return {
    label: `Loops: ${facts.loops.length}`,
    columns: [["#", 6], ["depth", 5], ["instructions", 12], ["waits", 6], ["nops", 6], ["spill moves", 11]],
    entries: facts.loops.map(({ first, last, depth, instructions }) => {
      const span = Array.from({ length: last + 1 - first }, (_, offset) => first + offset);
      const inside = span.filter((at) => facts.instructions[at].depth >= depth);
      const kinds = [["wait"], ["nop"], ["spill", "reload"]];
      return {
        texts: [first, depth, instructions, ...kinds.map((each) => facts.countOf(inside, ...each))],
        pick: () => {
          view.plot.zoom(first, last + 1);
          view.chooseInstruction(first);
        },
      };
    }),
  };
}

function branchList(view) {
  const { facts, pressure } = view;
  return pressure && {
    label: `Divergent branches: ${facts.divergence.branches.length}`,
    columns: [["line", 6], ["source", -20], ["because", -40], ["branch"]],
    entries: facts.divergence.branches.map((line) => ({
      texts: [line, facts.shortPlace(line), facts.chain(line).at(-1).reason, facts.value(line)],
      pick: () => view.chooseLine(line),
    })),
  };
}

function comparisonList(view) {
  const side = view.programs.indexOf(view.facts.program);
  const found = view.comparisons.find((each) => each.names[side] === view.facts.name);
  const entry = (pick) => ([name, counts]) => {
    const [here, there] = [counts[side], counts[1 - side]];
    const change = there === here ? "" : (here > there ? "+" : "") + (here - there);
    return { texts: [name, here, there, change], pick: () => pick(name) };
  };
  return found && {
    label: "Compare",
    columns: [["", -38], ["this", 9], ["other", 9], ["this − other", 14]],
    entries: [
      ...Object.entries(found.figures).map(entry(() => {})),
      ...Object.entries(found.opcodes).map(entry((name) => view.find(name))),
    ],
  };
}

const LISTS = {
  live: liveList,
  spills: spillList,
  waits: waitList,
  nops: nopList,
  loops: loopList,
  branches: branchList,
  compare: comparisonList,
};

const PROFILE_LISTS = {
  hot: hotInstructionList,
  lines: hotLineList,
  accesses: accessList,
  waits: waitList,
  nops: nopList,
  loops: loopList,
  compare: comparisonList,
};

// A negative width sets a column to the left.
function columnCell(text, width) {
  if (!width) return element("span", "", text);
  const made = cell(text.content?.() ?? text, Math.abs(width), "cell");
  made.style.textAlign = width > 0 ? "right" : "left";
  return made;
}
