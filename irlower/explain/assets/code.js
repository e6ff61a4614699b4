// Code listings, and the side-by-side view of the source, the IR, the selected machine IR and the assembly.

const ROWS_PER_PAGE = 20;
const CHANGED_ROWS = "[data-positions]:not(.unchanged)";
let rowCount = 0;

// Syntax highlighting of thousands of rows would dominate the load time, so it is deferred until a row is visible.
const rowRenderers = new WeakMap();
const rowTexts = new WeakMap(); // untruncated, for search
const rowObserver = new IntersectionObserver(renderVisibleRows, { scrollMargin: "400px" });

function renderVisibleRows(intersections) {
  for (const { target, isIntersecting } of intersections) if (isIntersecting) renderRow(target);
}

function renderRow(row) {
  if (!rowRenderers.has(row)) return;
  rowObserver.unobserve(row);
  row.lastChild.replaceWith(...rowRenderers.get(row)());
  rowRenderers.delete(row);
}

function createRow(gutter, positions, className, text, renderText = highlightSyntax) {
  const row = createHtml("div", { class: `row ${className}`, "data-gutter": gutter }, text || " ");
  rowTexts.set(row, text);
  if (!positions.length) return updateElement(row, { role: "presentation" });
  rowRenderers.set(row, () => renderText(text || " "));
  rowObserver.observe(row);
  return updateElement(row, { id: `row-${rowCount++}`, role: "option", "data-positions": positions.join(" ") });
}

const createLabelRow = (text, gutter = "") => createRow(gutter, [], "label", text);
const findCursor = (viewport) => queryFirst(viewport, [".active.cursor", ".active", ".related", ".cursor"]);

function setCursor(element) {
  const viewport = element.closest(".viewport");
  for (const oldCursor of viewport.querySelectorAll(".cursor")) {
    oldCursor.classList.remove("cursor");
    oldCursor.removeAttribute("aria-selected");
  }
  element.classList.add("cursor");
  element.setAttribute("aria-selected", "true");
  viewport.setAttribute("aria-activedescendant", element.id);
}

// Select `row`, or for a label the first instruction after it.
function selectRow(row) {
  while (row?.matches(".label")) row = row.nextElementSibling;
  if (!row?.dataset.positions) return;
  setCursor(row);
  selectTarget(getTarget(row), row.closest(".viewport"));
}

// Move the cursor by `offset` elements, counting only those that match `selector`, and select the result.
function moveCursor(viewport, offset, selector = "[data-positions]") {
  const cursor = findCursor(viewport);
  const candidates = [...viewport.querySelectorAll("[data-positions]")];
  const elements = candidates.filter((element) => element === cursor || element.matches(selector));
  const next = elements[clamp(elements.indexOf(cursor) + offset, 0, elements.length - 1)];
  if (!next) return;
  setCursor(next);
  selectTarget(getTarget(next), viewport);
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function createListing(label, keyHandlers) {
  const getSelector = () => (listing.matches(".only-changes") ? CHANGED_ROWS : undefined);
  const offsets = { ArrowDown: 1, ArrowUp: -1, PageDown: ROWS_PER_PAGE, PageUp: -ROWS_PER_PAGE };
  const cursorHandlers = Object.entries({ ...offsets, End: Infinity, Home: -Infinity })
    .map(([key, offset]) => [key, () => moveCursor(listing, offset, getSelector())]);
  const attributes = { role: "listbox", "aria-label": label };
  const listing = createViewport(attributes, { ...Object.fromEntries(cursorHandlers), ...keyHandlers });
  return listing;
}

function createIrRow([line, text, position]) {
  if (position === null) return createLabelRow(text, line);
  const className = position < 0 ? "header" : getEntry(position).lines.length ? "" : "no-code";
  const shortText = text.replace(/, !dbg !\d+/, ""); // the source column shows the location
  const row = createRow(line, [position], className, truncateText(shortText, 240).replace(/ \S*…$/, " …"));
  rowTexts.set(row, text);
  return row;
}

const createSelectedRow = ([text, position, isDead]) =>
  position === null ? createLabelRow(text) : createRow("", [position], isDead ? "dead" : "", text);

function createAssemblyRow(number) {
  const { attributions, text } = getLine(number);
  const positions = attributions.map((attribution) => attribution.position);
  return updateElement(createRow(number, positions, "", text), { "data-line": number });
}

const createBlockRows = (block, index) =>
  [updateElement(createLabelRow(block.heading), { "data-block": index }), ...block.lineNumbers.map(createAssemblyRow)];

function createCodeView(panel) {
  const { sourceLines, irLines, selectedCode, linearCfg } = state.shader;
  const assemblyRows = linearCfg.flatMap(createBlockRows);
  const columns = [
    ...(sourceLines.length ? [["Source", "shaded by modelled cycles", createSourceRows(sourceLines)]] : []),
    ["LLVM IR", "grey: emits no instruction", irLines.map(createIrRow)],
    ["Selected", "struck out: dead code", selectedCode.map(createSelectedRow)],
    ["Final assembly", "after all passes", assemblyRows],
  ];
  const listings = columns.map(([title, description, rows], index) => {
    const focusColumn = (offset) => {
      const next = listings[clamp(index + offset, 0, listings.length - 1)];
      next.focus();
      if (next.querySelector(".active")) moveCursor(next, 0);
    };
    const listing = createListing(title, { ArrowLeft: () => focusColumn(-1), ArrowRight: () => focusColumn(1) });
    panel.append(createPane(title, description, setChildren(listing, rows)));
    return listing;
  });
  document.body.classList.toggle("is-short", columns.every(([, , rows]) => rows.length <= 12));
  return {};
}
