// One function's facts, indexed for the panes.

function grouped(items, keysOf) {
  const groups = new Map();
  items.forEach((item, index) => {
    for (const key of keysOf(item)) {
      if (!groups.has(key)) groups.set(key, []);
      groups.get(key).push(index);
    }
  });
  return groups;
}

class Facts {
  constructor(program, fn, costs) {
    Object.assign(this, fn);
    Object.assign(this, { program, costs });
    this.codeOfLine = grouped(fn.instructions, (each) => each.lines);
    this.codeOfPlace = grouped(fn.instructions, (each) => this.placesOfCode(each));
    this.uniform = new Set(fn.divergence.uniform);
    this.notes = new Map(); // by instruction
    this.awaitedBy = grouped(fn.waits, (wait) => wait.awaited.map((each) => each.access));
    for (const wait of fn.waits) {
      const related = wait.awaited.flatMap((each) => [["access", each.access], ["needed by", each.user]]);
      this.note(wait.at, "wait", wait.reason, related);
    }
    for (const hazard of fn.hazards) {
      this.note(hazard.at, "nop", hazard.reason, [["first", hazard.first], ["second", hazard.second]]);
    }
    for (const spill of fn.spills) {
      const what = `${spill.home}: ${this.value(spill.line)}`;
      const related = [["forced out at", spill.forced_at]];
      for (const at of spill.stores) this.note(at, "spill", `spill to ${what}`, related);
      for (const at of spill.reloads) this.note(at, "reload", `reload from ${what}`, related);
    }
  }

  note(at, kind, text, related) {
    this.notes.set(at, { kind, text, related: related.filter(([, index]) => index !== null) });
  }

  placeOf(line) {
    const position = this.program.positions[line];
    return position && `${position.file}:${position.line}`;
  }

  placesOf(lines) {
    return new Set(lines.map((line) => this.placeOf(line)).filter(Boolean));
  }

  costOf(instruction) {
    return this.costs?.byAddress.get(this.address + instruction.offset);
  }

  // Of a code object, only a profile says where the instructions come from.
  placesOfCode(instruction) {
    if (this.program.ir.length) return this.placesOf(instruction.lines);
    const source = this.costs?.lines[this.costOf(instruction)?.source];
    return new Set(source?.line ? [`${source.file}:${source.line}`] : []);
  }

  shortPlace(line) {
    return this.placeOf(line)?.split("/").pop() ?? "";
  }

  irText(line) {
    return this.program.ir[line - 1].split(", !")[0];
  }

  value(line) {
    if (line < 0) return "arguments and hardware inputs";
    if (line === 0) return "values that the compiler adds";
    return line === this.line ? "arguments" : this.irText(line).trim();
  }

  // Each line whose values are live at an instruction, and their registers; most first.
  liveAt(pressure, at) {
    const point = pressure.points[at];
    const live = new Map();
    for (const [line, first, last, registers] of pressure.ranges) {
      if (first <= point && point <= last) live.set(line, (live.get(line) ?? 0) + registers);
    }
    return [...live].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
  }

  // By instruction: how many registers the values of these lines take.
  heldBy(pressure, lines) {
    const changes = new Int32Array(pressure.points.reduce((a, b) => Math.max(a, b)) + 1);
    for (const [line, first, last, registers] of pressure.ranges) {
      if (lines.has(line)) {
        changes[first] += registers;
        changes[last + 1] -= registers;
      }
    }
    for (let point = 1; point < changes.length; point++) changes[point] += changes[point - 1];
    return pressure.points.map((point) => changes[point]);
  }

  chain(line) {
    const { links, divergent } = this.divergence;
    const found = [];
    for (let at = divergent[line] ?? null; at !== null; at = links[at].cause) found.push(links[at]);
    return found;
  }

  countOf(indices, ...kinds) {
    return indices.filter((at) => kinds.includes(this.notes.get(at)?.kind)).length;
  }

  inLoops(indices) {
    return indices.filter((at) => this.instructions[at].depth).length;
  }

  // A register, such as v12, is also found within a tuple.
  find(query) {
    const register = /^([vsa])(\d+)$/.exec(query);
    const names = (text) =>
      [...text.matchAll(/\b([vsa])(?:(\d+)\b|\[(\d+):(\d+)\])/g)].some(
        ([, file, only, first = only, last = only]) =>
          file === register[1] && +first <= +register[2] && +register[2] <= +last,
      );
    const passes = ({ text }, at) =>
      register ? names(text) : text.includes(query) || this.notes.get(at)?.text.includes(query);
    return this.instructions.flatMap((each, at) => (passes(each, at) ? [at] : []));
  }
}
