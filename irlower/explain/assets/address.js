// The URL fragment stores the shader, view, selection and theme, so that reloading, sharing and Back restore them.

// A frame, as in a notebook, has no address bar, and its history entries would be those of the enclosing page.
const isEmbedded = window !== window.top;
let savedParameters = new URLSearchParams();

function getParameters() {
  const { position, line, isSourceLine } = state.selection;
  const parameters = {
    shader: data.shaders.indexOf(state.shader) || undefined,
    view: VIEW_TYPES[state.view.index][0],
    position,
    line: line || undefined,
    source: isSourceLine ? 1 : undefined,
    ...state.view.getParameters?.(),
    theme: document.documentElement.style.colorScheme || undefined,
  };
  return new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined));
}

// Return the parameter `name` if it is an integer from `minimum` to `maximum`, or else undefined.
function parseInteger(parameters, name, minimum, maximum) {
  const value = Number(parameters.get(name) || NaN);
  return Number.isInteger(value) && value >= minimum && value <= maximum ? value : undefined;
}

// A click, Enter or a change of view adds a history entry. Cursor keys and the theme update the current one.
function saveAddress(event) {
  const parameters = getParameters();
  const changedNames = [...parameters.keys(), ...savedParameters.keys()]
    .filter((name) => parameters.get(name) !== savedParameters.get(name));
  if (!changedNames.length) return;
  const isJump = event.type !== "keyup" || event.key === "Enter" || changedNames.includes("view");
  writeAddress(isJump && changedNames.some((name) => name !== "theme") ? "pushState" : "replaceState");
}

function writeAddress(historyMethod) {
  if (isEmbedded) return;
  try {
    history[historyMethod](null, "", `#${getParameters()}`);
    savedParameters = getParameters();
  } catch (error) {
    // Browsers limit the rate of history updates. The next event retries.
    if (error.name !== "SecurityError") throw error;
  }
}

// A parameter that is missing or out of range takes its default.
function restoreAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [defaultShaderIndex, defaultPosition] = parameters.has("view") ? [0, null] : data.initialSelection;
  const shaderIndex = parseInteger(parameters, "shader", 0, data.shaders.length - 1) ?? defaultShaderIndex;
  if (state.shader !== data.shaders[shaderIndex]) loadShader(shaderIndex);
  const { entries, lines } = state.shader;
  const position = parseInteger(parameters, "position", -1, entries.length - 2) ?? defaultPosition;
  state.selection = {
    position: position ?? findDefaultPosition(entries),
    line: parseInteger(parameters, "line", 1, lines.length) ?? 0,
    isSourceLine: parameters.has("source"),
  };
  const theme = parameters.get("theme");
  if (theme === "light" || theme === "dark") document.documentElement.style.colorScheme = theme;
  const viewIndex = Math.max(getViewIndex(parameters.get("view")), 0);
  showView(viewIndex, { focus: isEmbedded ? "none" : "viewport", parameters });
  savedParameters = getParameters();
}

function addAddressListeners() {
  // keyup rather than keydown, so that a key that repeats updates the history once.
  for (const type of ["click", "dblclick", "change", "keyup"]) addEventListener(type, saveAddress);
  addEventListener("popstate", () => {
    restoreAddress();
    writeAddress("replaceState"); // the entry may predate the choice of theme
  });
}
