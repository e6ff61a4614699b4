// The passes view: the function after each pass, as a diff.

const CHANGE_SYMBOLS = { added: "+", removed: "−", changed: "~", moved: "↕" };
const WORD_PATTERN = /[^\s,]+/g;

// Highlight the syntax of `text`, and mark the words that `oldText` does not contain.
function markNewWords(text, oldText) {
  const oldWords = new Set(oldText.match(WORD_PATTERN));
  const renderWord = ([word]) =>
    oldWords.has(word) ? highlightSyntax(word) : createHtml("mark", {}, highlightSyntax(word));
  return replaceMatches(text, WORD_PATTERN, renderWord).flat();
}

function createDiffRows(passIndex) {
  const { diffs, lines } = state.shader.passes;
  // A pass that changed nothing stores no lines, so use those of the last pass that did.
  const diff = diffs.slice(0, passIndex + 1).findLast((candidate) => candidate.lineIndices.length);
  const isUnchanged = diff !== diffs[passIndex];
  const diffLines = diff.lineIndices.map((index) => lines[index]);
  return diffLines.filter(([kind]) => !isUnchanged || kind !== "removed").map(([kind, text, positions, oldText]) => {
    if (kind === "label") return createLabelRow(text);
    if (isUnchanged || !kind) return createRow("", positions, "unchanged", text);
    if (!oldText) return createRow(CHANGE_SYMBOLS[kind], positions, kind, text);
    const row = createRow(CHANGE_SYMBOLS[kind], positions, `${kind} edited`, text, () => markNewWords(text, oldText));
    row.prepend(createHtml("span", { class: "old-text" }, `was  ${oldText}`));
    return row;
  });
}

function renderChangeCounts(diff, formatText) {
  const kinds = Object.keys(CHANGE_SYMBOLS).filter((kind) => diff.counts[kind]);
  return kinds.map((kind) => createHtml("span", { class: `count ${kind}` }, formatText(kind, diff.counts[kind])));
}

function createPassesView(panel) {
  const diffs = state.shader.passes.diffs;
  let currentIndex = 0;
  const keyHandlers = {
    ArrowLeft: () => showPass(currentIndex - 1),
    ArrowRight: () => showPass(currentIndex + 1),
    n: () => moveCursor(listing, 1, CHANGED_ROWS),
    p: () => moveCursor(listing, -1, CHANGED_ROWS),
  };
  const listing = createListing("The function after the pass", keyHandlers);
  const [title, summary, totals] = [createHtml("span"), createHint(""), createHtml("span")];
  const change = (event) => listing.classList.toggle("only-changes", event.target.checked);
  const filter = createHtml("label", {}, createHtml("input", { type: "checkbox", change }), " only changes");
  const buttons = diffs.map((diff, index) => {
    const attributes = { class: diff.lineIndices.length ? "pass" : "pass unchanged", click: () => showPass(index) };
    const counts = renderChangeCounts(diff, (kind, count) => CHANGE_SYMBOLS[kind] + count);
    return createHtml("button", attributes, createHtml("span", {}, diff.name), counts);
  });

  function showPass(passIndex) {
    currentIndex = clamp(passIndex, 0, diffs.length - 1);
    const diff = diffs[currentIndex];
    buttons.forEach((button, index) => button.setAttribute("aria-current", index === currentIndex));
    setChildren(title, `After ${diff.name}`);
    setChildren(summary, diff.summary);
    const counts = renderChangeCounts(diff, (kind, count) => `${CHANGE_SYMBOLS[kind]} ${count} ${kind} `);
    setChildren(totals, diff.lineIndices.length ? counts : createHint("No changes."));
    setChildren(listing, createDiffRows(currentIndex));
    selectTarget(state.selection);
    scrollToElement(buttons[currentIndex]);
  }

  panel.append(createPane("Passes", "← and → step", createHtml("div", { class: "viewport" }, buttons)));
  panel.append(createPane(title, summary, listing, totals, filter));
  const showPassByName = (name) => {
    const index = diffs.findIndex((diff) => diff.name === name);
    if (index >= 0) showPass(index);
  };
  return {
    keyHandlers,
    initialize: () => showPassByName("dead-code"),
    getParameters: () => ({ pass: diffs[currentIndex].name }),
    setParameters: (parameters) => showPassByName(parameters.get("pass")),
  };
}
