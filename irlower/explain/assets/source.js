// The source column: each GLSL or HLSL line with its modelled cycles, shaded in proportion to them.

const SOURCE_TOKEN_PATTERN = new RegExp([
  /(?<comment>\/\/.*|\/\*.*?(?:\*\/|$))/,
  /(?<operation>^\s*#\s*\w+|\b(?:if|else|for|while|do|switch|case|break|continue|return|discard)\b)/,
  /(?<name>\b[A-Za-z_]\w*(?=\())/,
  /(?<number>(?<![\w.])(?:0x\w+|\.?\d[\w.]*))/,
].map((pattern) => pattern.source).join("|"), "g");

const highlightSource = (text) => replaceMatches(text, SOURCE_TOKEN_PATTERN, (match) =>
  createHtml("span", { class: Object.keys(match.groups).find((kind) => match.groups[kind]) }, match[0]));

const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const formatLineCost = ({ instructions, cycles, liveVgprs }) =>
  [formatCount(instructions, "instruction"), formatCount(cycles, "modelled cycle"), formatCount(liveVgprs, "live VGPR")]
    .join(", ");

function createSourceRow(sourceLine, maxCycles) {
  const { line, text, positions, cycles } = sourceLine;
  const row = createRow(line || "", positions, positions.length ? "source" : "source no-code", text, highlightSource);
  const indentWidth = text.match(/^\s*/)[0].replaceAll("\t", "    ").length;
  row.style.setProperty("--indent", `${Math.min(indentWidth, 16)}ch`);
  if (!cycles) return row;
  row.style.setProperty("--cost", cycles / maxCycles);
  return updateElement(row, { "data-cycles": cycles, title: formatLineCost(sourceLine) });
}

function createSourceRows(sourceLines) {
  const maxCycles = getMax(sourceLines.map((sourceLine) => sourceLine.cycles ?? 0));
  const linesByFile = Map.groupBy(sourceLines, (sourceLine) => sourceLine.file);
  return [...linesByFile].flatMap(([file, lines]) => [
    ...(linesByFile.size > 1 || file !== data.file ? [createLabelRow(file)] : []),
    ...lines.map((sourceLine) => createSourceRow(sourceLine, maxCycles)),
  ]);
}

// Return the inspector's summary of the source line of IR `position`, or nothing if it has none.
function renderSourceLine(position) {
  const sourceLine = state.shader.sourceLineByPosition.get(position);
  if (!sourceLine?.line) return [];
  const cost = sourceLine.cycles === undefined ? "no instructions" : formatLineCost(sourceLine);
  const heading = createHtml("p", {}, createHint(`Source line ${sourceLine.line}: ${cost}`));
  return [createHtml("div", {}, heading, createHtml("pre", {}, highlightSource(sourceLine.text.trim())))];
}
