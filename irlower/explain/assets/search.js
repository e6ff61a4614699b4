// Search. A hit is { row } in the side-by-side view, or { passIndex, text } for a line that only a pass shows.

const search = { query: "", hits: [], hitIndex: -1, pattern: null, restoreRow: null };

const escapePattern = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

// A value or label matches as a whole word if it can, so that `$10` does not find `$100`.
function createSearchPatterns(query) {
  const substring = new RegExp(escapePattern(query), "gi");
  const wholeName = new RegExp(`${substring.source}(?![\\w$]|\\.(?![hl]\\b)\\w)`, "gi"); // .h and .l select a half
  return /^[%$.@]/.test(query) ? [wholeName, substring] : [substring];
}

// Return the rows whose text matches `pattern`. The definition of a value, argument or label is first.
function findTextHits(pattern, rows) {
  const isDefinition = (row) =>
    row.matches(".header") || (rowTexts.get(row).search(pattern) === 0 && /^[%$.]/.test(rowTexts.get(row)));
  const matchingRows = rows.filter((row) => rowTexts.get(row).search(pattern) >= 0);
  return matchingRows.sort((a, b) => isDefinition(b) - isDefinition(a)).map((row) => ({ row }));
}

function findRuleHits(pattern, rows) {
  const hasRule = (row) => getEntry(getPositions(row)[0]).matches.some((match) => match.rule.search(pattern) >= 0);
  return rows.filter((row) => row.matches('[aria-label="LLVM IR"] > [data-positions]') && hasRule(row))
    .map((row) => ({ row }));
}

// Return each matching line once, in the first pass that shows it.
function findPassHits(pattern) {
  const { diffs, lines } = state.shader.passes;
  const hitByText = new Map();
  diffs.forEach((diff, passIndex) => {
    for (const [, text] of diff.lineIndices.map((index) => lines[index])) {
      if (!hitByText.has(text) && text.search(pattern) >= 0) hitByText.set(text, { passIndex, text });
    }
  });
  return [...hitByText.values()];
}

function findHits(query) {
  const rows = [...getView(getViewIndex("code")).panel.querySelectorAll(".row")];
  for (const pattern of createSearchPatterns(query)) {
    for (const find of [findTextHits, findRuleHits, findPassHits]) {
      const hits = find(pattern, rows);
      if (hits.length) return { hits, pattern };
    }
  }
  return { hits: [] };
}

// Show the untruncated text of `row` with the matches marked, until the next hit.
function markMatches(row) {
  renderRow(row);
  const originalNodes = [...row.childNodes];
  const createMark = ([text]) => createHtml("mark", { class: "hit" }, text);
  if (rowTexts.get(row).search(search.pattern) < 0) return;
  setChildren(row, replaceMatches(rowTexts.get(row), search.pattern, createMark));
  search.restoreRow = () => setChildren(row, originalNodes);
}

// Select the value that `row` defines without leaving the current diagram. Return false if it is not drawn there.
function showHitInDiagram(row) {
  const position = state.shader.positionByLabel.get(search.query);
  if (position === undefined || position < 0 || search.hitIndex || !row || state.view.panel.contains(row)) return false;
  selectPosition(position);
  return Boolean(state.view.panel.querySelector(".node.active, .block.active, .segment.active"));
}

function showHit({ row, passIndex, text }) {
  if (showHitInDiagram(row)) return;
  const parameters = row ? undefined : new URLSearchParams({ pass: state.shader.passes.diffs[passIndex].name });
  showView(getViewIndex(row ? "code" : "passes"), { focus: "none", parameters });
  row ??= [...state.view.panel.querySelectorAll(".row")].find((candidate) => rowTexts.get(candidate) === text);
  markMatches(row);
  selectRow(row);
  const revealHit = () => revealElement(row.querySelector(".hit") ?? row);
  revealHit();
  // Firefox scrolls to the search field's caret in the frame after a key press, which can undo the first call.
  requestAnimationFrame(() => requestAnimationFrame(revealHit));
}

function clearMarks() {
  search.restoreRow?.();
  search.restoreRow = null;
}

function resetSearch() {
  clearMarks();
  search.query = "";
  setChildren(getById("search-status"));
  getById("search").removeAttribute("aria-invalid");
}

// Show the next hit for `query` if `offset` is 1, or the previous one if it is -1.
function searchPage(query, offset) {
  if (!query) return resetSearch();
  clearMarks();
  if (query !== search.query) Object.assign(search, { query, hitIndex: offset > 0 ? -1 : 0 }, findHits(query));
  const hitCount = search.hits.length;
  search.hitIndex = (search.hitIndex + offset + hitCount) % hitCount;
  getById("search").setAttribute("aria-invalid", !hitCount);
  setChildren(getById("search-status"), hitCount ? `${search.hitIndex + 1} of ${hitCount}` : "no match");
  if (hitCount) showHit(search.hits[search.hitIndex]);
}

function addSearchListeners() {
  const input = getById("search");
  const keydown = (event) => dispatchKey(event, {
    Enter: () => searchPage(input.value.trim(), event.shiftKey ? -1 : 1),
    Escape: () => focusViewport(),
  });
  updateElement(input, { keydown, input: resetSearch });
}
