// The entry point: switching between shaders and views, and the global keyboard shortcuts.

function createImageView(panel) {
  const { imageUrl, renderError } = state.shader;
  const sentences = !imageUrl ? [`The shader cannot be rendered: ${renderError}.`] : [
    "One triangle, shaded by the final machine code in irlower's emulator, not on a GPU.",
    "Without a scene, the vertex attributes are red, green and blue, textures are a checkerboard, " +
      "and constants are generated.",
  ];
  const image = imageUrl && createHtml("img", { src: imageUrl, alt: "The rendered triangle" });
  const caption = createHtml("figcaption", {}, sentences.map((text) => createHtml("p", {}, text)));
  panel.append(createPane("Triangle", "simulated", createHtml("figure", {}, image, caption)));
  return {};
}

// A view is created when it is first shown. Its factory may return `initialize`, `update`, `resize`, `keyHandlers`,
// and `getParameters` and `setParameters` for its state in the URL.
const VIEW_TYPES = [
  ["code", "Side by side", createCodeView],
  ["passes", "Passes", createPassesView],
  ["graph", "Selection graph", createGraphView],
  ["flow", "Control flow", createControlFlowView],
  ["registers", "Registers", createRegistersView],
  ["image", "Triangle", createImageView],
];
let views = [];

const getViewIndex = (name) => VIEW_TYPES.findIndex(([viewName]) => viewName === name);

function getView(index) {
  if (views[index]) return views[index];
  const [name, , createView] = VIEW_TYPES[index];
  const attributes = { class: "view", id: `view-${name}`, role: "tabpanel", "aria-labelledby": `tab-${name}` };
  const panel = getById("views").appendChild(createHtml("div", { ...attributes, hidden: "" }));
  return (views[index] = { index, panel, isInitialized: false, ...createView(panel) });
}

function focusViewport() {
  const viewport = queryFirst(state.view.panel, [".viewport:has(.hit)", ".viewport[tabindex]"]);
  (viewport ?? getById("tabs").children[state.view.index]).focus({ preventScroll: true });
}

// `focus` is "viewport", "tab" or "none". `parameters` is the view's state from the URL.
function showView(index, { focus = "viewport", parameters } = {}) {
  const [view, tabs] = [getView(index), [...getById("tabs").children]];
  state.view = view;
  views.forEach((otherView) => (otherView.panel.hidden = otherView !== view));
  tabs.forEach((tab, i) => updateElement(tab, { "aria-selected": i === index, tabindex: i === index ? 0 : -1 }));
  document.body.dataset.view = VIEW_TYPES[index][0];
  (view.isInitialized ? view.resize : view.initialize)?.();
  view.isInitialized = true;
  if (parameters) view.setParameters?.(parameters);
  selectTarget(state.selection);
  if (focus === "viewport") focusViewport();
  if (focus === "tab") tabs[index].focus({ preventScroll: true });
}

// Return the position of the first interpolation, or else of the first instruction whose rule emitted live code.
function findDefaultPosition(entries) {
  const findIndex = (opcodePart) => entries.findIndex((entry) =>
    entry.lines.length && entry.matches.some((match) => !match.dropReason && match.op.includes(opcodePart)));
  return (["interp", ""].map(findIndex).find((index) => index >= 0) ?? 0) - 1;
}

function loadShader(shaderIndex) {
  const shader = (state.shader = data.shaders[shaderIndex]);
  shader.positionByLabel = new Map(shader.entries.map((entry, index) => [entry.label, index - 1]));
  shader.sourceLineByPosition = new Map(shader.sourceLines.flatMap((sourceLine) =>
    sourceLine.positions.map((position) => [position, sourceLine])));
  state.selection = { position: findDefaultPosition(shader.entries), line: 0 };
  setChildren(getById("title"), shader.title);
  setChildren(getById("statistics"), shader.statistics.map((text) => text.replaceAll(" ", "\u00a0")).join(" · "));
  getById("shaders").value = shaderIndex;
  updateElement(getById("thumbnail"), { src: shader.imageUrl }).hidden = !shader.imageUrl;
  setChildren(getById("views"));
  views = [];
  resetSearch();
}

function toggleTheme() {
  const style = document.documentElement.style;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

function toggleInspector() {
  const isHidden = document.body.classList.toggle("no-inspector");
  setChildren(updateElement(getById("toggle-inspector"), { "aria-expanded": !isHidden }), isHidden ? "Show" : "Hide");
  dispatchEvent(new Event("resize"));
}

const moveSelection = (offset) =>
  selectPosition(clamp(state.selection.position + offset, -1, state.shader.entries.length - 2));

const GLOBAL_KEY_HANDLERS = {
  ...Object.fromEntries(VIEW_TYPES.map((_, index) => [index + 1, () => showView(index)])),
  j: () => moveSelection(1),
  k: () => moveSelection(-1),
  t: toggleTheme,
  i: toggleInspector,
  "/": () => getById("search").select(),
  "?": () => getById("help").showModal(),
};

function initializeHeader() {
  const tabs = VIEW_TYPES.map(([name, title], index) => {
    const shortcut = createHtml("kbd", { "aria-hidden": true }, String(index + 1));
    return createHtml("button", { id: `tab-${name}`, role: "tab", click: () => showView(index) }, shortcut, title);
  });
  const moveTab = (offset) => showView((state.view.index + offset + tabs.length) % tabs.length, { focus: "tab" });
  const keydown = (event) => dispatchKey(event, { ArrowLeft: () => moveTab(-1), ArrowRight: () => moveTab(1) });
  updateElement(getById("tabs"), { keydown }, tabs);
  setChildren(getById("file"), data.file);
  const options = data.shaders.map((shader, index) => createHtml("option", { value: index }, shader.title));
  const change = (event) => {
    loadShader(Number(event.target.value));
    showView(state.view.index);
  };
  updateElement(getById("shaders"), { change }, options).hidden = options.length < 2;
}

function addEventListeners() {
  getById("theme").addEventListener("click", toggleTheme);
  getById("toggle-inspector").addEventListener("click", toggleInspector);
  getById("show-help").addEventListener("click", GLOBAL_KEY_HANDLERS["?"]);
  getById("close-help").addEventListener("click", () => getById("help").close());
  addEventListener("keydown", (event) => {
    if (event.target.closest("#search, select, dialog")) return;
    dispatchKey(event, { ...GLOBAL_KEY_HANDLERS, ...state.view.keyHandlers });
  });
  addEventListener("resize", () => {
    state.view.resize?.();
    selectTarget(state.selection);
  });
  addPointerListeners(getById("views"));
  addSearchListeners();
  addAddressListeners();
}

initializeHeader();
addEventListeners();
restoreAddress();
