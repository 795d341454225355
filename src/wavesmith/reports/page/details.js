// What is said about the selection, with links to what it depends on.

const LINKS_SHOWN = 40;
const AWAITED_SHOWN = 6;

const paragraph = (classes, ...content) => element("p", classes, ...content);
const code = (text) => element("code", "", text);

function instructionLink(view, at, role = "") {
  const text = `${role && `${role} `}#${at} ${view.facts.instructions[at].text}`;
  return button("link", code(text), () => view.chooseInstruction(at));
}

function lineLink(view, line) {
  const text = `${line > 0 ? `line ${line}: ` : ""}${view.facts.value(line)}`;
  return button("link", code(text), () => view.chooseLine(line));
}

function instructionDetails(view, at) {
  const { facts } = view;
  const { text, depth, lines } = facts.instructions[at];
  const note = facts.notes.get(at);
  const live = facts.pressure.map((each) => `${each.counts[at]} ${each.bank}`).join(", ");
  const context = [live && `${live} live`, depth && `in ${counted(depth, "loop")}`];
  const waits = (facts.awaitedBy.get(at) ?? []).map((index) => facts.waits[index].at);
  const spills = facts.spills.filter((each) => each.stores.includes(at) || each.reloads.includes(at));
  return [
    paragraph("", element("b", "", code(`#${at} ${text}`))),
    paragraph("quiet", [...context, ...facts.placesOfCode(facts.instructions[at])].filter(Boolean).join("; ")),
    ...costDetails(view, facts.costOf(facts.instructions[at])),
    ...(note ? [paragraph(note.kind, note.text)] : []),
    ...spills.map((spill) => paragraph("", spill.reason)),
    ...(note?.related ?? []).map(([role, other]) => instructionLink(view, other, role)),
    ...waits.map((wait) => instructionLink(view, wait, "awaited at")),
    ...lines.map((line) => lineLink(view, line)),
  ];
}

function spillDetails(view, spill) {
  const what = `${counted(spill.registers, spill.bank.slice(0, -1))} spilled to ${spill.home}`;
  const links = (role, all) => all.slice(0, LINKS_SHOWN).map((at) => instructionLink(view, at, role));
  return [
    paragraph("spill", `${what}: ${spill.reason}`),
    ...links("forced out at", spill.forced_at === null ? [] : [spill.forced_at]),
    ...links("store", spill.stores),
    ...links("reload", spill.reloads),
  ];
}

function lineDetails(view, line) {
  const { facts } = view;
  const instructions = counted(facts.codeOfLine.get(line)?.length ?? 0, "instruction");
  const chain = facts.chain(line).flatMap((link) => [
    lineLink(view, link.line),
    ...(link.kind === "data" ? [] : [paragraph("quiet", link.reason)]),
  ]);
  const verdict = chain.length
    ? [paragraph("divergent", "Divergent. Each line follows from the next:"), ...chain]
    : facts.uniform.has(line) ? [paragraph("", "All that is left of it is uniform.")] : [];
  return [
    paragraph("", element("b", "", code(facts.value(line)))),
    paragraph("quiet", [instructions, facts.placeOf(line)].filter(Boolean).join("; ")),
    ...costDetails(view, view.costs?.byPlace.get(`${facts.program.file}:${line}`) ?? view.costs?.byIrLine.get(line)),
    ...facts.spills.filter((spill) => spill.line === line).flatMap((spill) => spillDetails(view, spill)),
    ...verdict,
  ];
}

function placeDetails(view, place) {
  const { facts, pressure, held } = view;
  const indices = facts.codeOfPlace.get(place) ?? [];
  const units = [...grouped(indices, (at) => [facts.instructions[at].unit])];
  const mix = units.map(([unit, all]) => `${all.length} ${unit}`).join(", ");
  const delays = indices.filter((at) => facts.notes.has(at)).slice(0, LINKS_SHOWN);
  return [
    paragraph("", element("b", "", code(place))),
    paragraph("", counted(indices.length, "instruction"), mix && `: ${mix}`),
    ...costDetails(view, view.costs?.byPlace.get(place)),
    ...(held ? [paragraph("", `At the peak, its values take ${held[pressure.peak_at]} of ${pressure.peak} ${pressure.bank}.`)] : []),
    ...delays.map((at) => instructionLink(view, at, facts.notes.get(at).kind)),
  ];
}
