// Selection and highlighting. An element lists the positions of its IR instructions in `data-positions`; the
// function's header is position -1. An assembly line also has `data-line`.

const data = JSON.parse(getById("data").textContent);
// `selection` is a target, { position, line, isSourceLine }. `line` is an assembly line number, or 0 for all lines.
// `isSourceLine` extends the target to every instruction from the same source line.
const state = { shader: null, view: null, selection: null };
const HOVER_DELAY_MS = 160; // before the other viewports scroll to the hovered instruction

const getEntry = (position) => state.shader.entries[position + 1];
const getLine = (number) => state.shader.lines[number - 1];
const getPositions = (element) => element.dataset.positions.split(" ").map(Number);

function queryByPositions(root, positions) {
  const selector = positions.map((position) => `[data-positions~="${position}"]`).join();
  return selector ? [...root.querySelectorAll(selector)] : [];
}

function getTarget(element) {
  const positions = getPositions(element);
  // A block selects its first position, because the others may also have code in other blocks.
  const isSelected = !element.matches(".block") && positions.includes(state.selection.position);
  const position = isSelected ? state.selection.position : positions[0];
  return { position, line: Number(element.dataset.line ?? 0), isSourceLine: element.matches(".source") };
}

// Return the elements of the instructions that the target is folded, merged or paired with, or waits for.
function findRelatedElements(root, { position, line }) {
  const entry = getEntry(position);
  const attributions = (line ? [line] : entry.lines).flatMap((number) => getLine(number).attributions);
  const causes = attributions.flatMap((link) => (line || link.position === position ? link.causes : []));
  const pairedPositions = line ? attributions.map((link) => link.position) : [];
  return [
    ...queryByPositions(root, [...entry.relatedPositions, ...pairedPositions]),
    ...causes.flatMap((number) => [...root.querySelectorAll(`[data-line="${number}"]`)]),
  ];
}

function highlightTarget(target) {
  const panel = state.view.panel;
  for (const element of panel.querySelectorAll(".active, .related")) element.classList.remove("active", "related");
  const sourceLine = target.isSourceLine && state.shader.sourceLineByPosition.get(target.position);
  if (!sourceLine) for (const element of findRelatedElements(panel, target)) element.classList.add("related");
  const positions = sourceLine ? sourceLine.positions : [target.position];
  for (const element of queryByPositions(panel, positions)) element.classList.add("active");
  updateInspector(target);
}

function scrollToHighlights(excludedViewport) {
  const { line, position } = state.selection;
  const selected = [`.active[data-line="${line}"]`, ".active.cursor", `.active[data-positions~="${position}"]`];
  const selectors = [...selected, ".active", ".related"];
  for (const viewport of state.view.panel.querySelectorAll(".viewport")) {
    if (viewport !== excludedViewport) scrollToElement(queryFirst(viewport, selectors));
  }
}

// `sourceViewport` received the input event, so it is not scrolled.
function selectTarget(target, sourceViewport) {
  state.selection = target;
  state.view.update?.();
  highlightTarget(target);
  scrollToHighlights(sourceViewport);
}

const selectPosition = (position) => selectTarget({ position, line: 0 });

function addPointerListeners(root) {
  let [timer, hoveredElement] = [0, null];
  const setHoveredElement = (element) => {
    if (element === hoveredElement) return;
    hoveredElement = element;
    clearTimeout(timer);
    if (element) highlightTarget(getTarget(element));
    timer = setTimeout(() => {
      if (!element) highlightTarget(state.selection);
      scrollToHighlights(element?.closest(".viewport") ?? root.querySelector(".viewport:hover"));
    }, HOVER_DELAY_MS);
  };
  // Unlike pointerover, pointermove does not fire when the keyboard scrolls a row under a stationary pointer.
  root.addEventListener("pointermove", (event) => setHoveredElement(event.target.closest("[data-positions]")));
  root.addEventListener("pointerleave", () => setHoveredElement(null));
  root.addEventListener("click", (event) => {
    const element = event.target.closest("[data-positions]");
    if (!element) return;
    if (element.matches(".row, .block")) setCursor(element);
    selectTarget(getTarget(element), element.closest(".viewport"));
  });
}
