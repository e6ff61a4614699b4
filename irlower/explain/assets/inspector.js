// The inspector: the panel that explains one IR instruction.

const REFERENCE_PATTERN = new RegExp(`${NAME_PATTERN.source}|\\bline \\d+|(?<=^|\\s)\\[(\\d+)\\]`, "g");

function createLink(target, text) {
  const click = (event) => {
    event.preventDefault();
    selectTarget(target);
  };
  return createHtml("a", { href: "#", click }, text);
}

// Create a link for a match of REFERENCE_PATTERN: a value name, an IR line, or an assembly line number.
function createReferenceLink([text, lineNumber]) {
  const line = Number(lineNumber ?? 0);
  const position = line ? getLine(line)?.attributions[0].position : state.shader.positionByLabel.get(text);
  return position === undefined ? createHtml("code", {}, text) : createLink({ position, line }, text);
}

const linkReferences = (text) => replaceMatches(text, REFERENCE_PATTERN, createReferenceLink);
const createNoteList = (notes) => createHtml("ul", {}, notes.map((note) => createHtml("li", {}, linkReferences(note))));
const createParagraph = (text) => createHtml("p", {}, linkReferences(`${text[0].toUpperCase()}${text.slice(1)}.`));
const createDetails = (title, body, open) => createHtml("details", { open }, createHtml("summary", {}, title), body);

function renderRuleMatch(match) {
  const location = createHint(state.shader.ruleLocations[match.rule]);
  const heading = ["rule ", createHtml("code", { class: "rule" }, match.rule), " ", location];
  const body = [createHtml("pre", {}, highlightSyntax(match.text)), createNoteList(match.notes)];
  if (match.alternatives.length) {
    const alternatives = createHtml("pre", {}, match.alternatives.join("\n"));
    body.push(createDetails(createHint("Operand matcher alternatives"), alternatives));
  }
  const children = match.dropReason
    ? [createParagraph(match.dropReason), createDetails(["Without folding: ", heading], body)]
    : [createHtml("p", {}, heading), body];
  const style = `margin-left: ${12 * Math.min(match.depth - 1, 6)}px`;
  return createHtml("div", match.depth ? { class: "nested", style } : {}, children);
}

function renderAttempt([rule, failureReason]) {
  const attributes = { class: failureReason ? "attempt" : "attempt matched", title: state.shader.ruleLocations[rule] };
  const name = createHtml("code", { class: failureReason ? "" : "rule" }, rule);
  return createHtml("p", attributes, name, ": ", linkReferences(failureReason || "matched"));
}

function renderAttempts(match) {
  const heading = createHtml("p", {}, createHint("For "), createHtml("code", {}, match.op));
  const tiles = match.competingTiles.map((text) => createHtml("p", { class: "competing" }, createHint("Tile "), text));
  const untried = match.untried && createHtml("p", {}, createHint(`Of lower priority: ${match.untried}`));
  return createHtml("div", {}, heading, match.attempts.map(renderAttempt), untried, tiles);
}

function renderEncodingField([name, bitRange, value]) {
  const valueText = value > 255 ? `0x${value.toString(16)}` : String(value);
  const cells = [createHtml("span", {}, name), createHtml("b", {}, valueText), createHtml("span", {}, bitRange)];
  return createHtml("div", { class: value ? "field nonzero" : "field" }, cells);
}

function renderAssemblyLine(number, position, isExpanded) {
  const line = getLine(number);
  const notes = line.attributions.flatMap((link) => (link.position === position ? [link.reason, ...link.notes] : []));
  const fields = createHtml("div", { class: "fields" }, line.fields.map(renderEncodingField));
  const encoding = line.fields.length && createDetails(createHint(line.encoding), fields, isExpanded ? "" : undefined);
  const code = createHtml("pre", {}, createHint(`[${number}] `), highlightSyntax(line.text));
  return createHtml("div", {}, code, createNoteList(notes), encoding);
}

function setSection(id, children, placeholder) {
  const section = getById(id).parentElement;
  const content = children.length ? children : createHtml("p", {}, createHint(placeholder));
  setChildrenKeepingFocus(getById(id), content, section);
  section.scrollTop = 0;
}

function updateInspector({ position, line }) {
  const entry = getEntry(position);
  const numbers = line ? [line, ...entry.lines.filter((number) => number !== line)] : entry.lines;
  const expandedLine = line || numbers.find((number) => getLine(number).attributions[0].rule);
  setChildren(getById("instruction"), createHint(`IR line ${entry.line}  `), " ", highlightSyntax(entry.text));
  const reasons = [...entry.notes.map(createParagraph), ...entry.matches.map(renderRuleMatch)];
  setSection("reasons", reasons, "No rule applies. Each machine instruction lists its reason.");
  setChildren(getById("source-line"), renderSourceLine(position));
  getById("inspector").scrollTop = 0;
  setSection("assembly", numbers.map((n) => renderAssemblyLine(n, position, n === expandedLine)), "None.");
  setSection("attempts", entry.matches.map(renderAttempts), "None.");
}
