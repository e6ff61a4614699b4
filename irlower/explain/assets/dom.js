// DOM construction. A string child always becomes a text node, so source text is never parsed as HTML.

const getById = (id) => document.getElementById(id);
const clamp = (value, minimum, maximum) => Math.max(minimum, Math.min(maximum, value));
const getSum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const getMax = (numbers) => numbers.reduce((maximum, number) => Math.max(maximum, number), 0);
const truncateText = (text, maxLength) => (text.length > maxLength ? text.slice(0, maxLength - 1) + "…" : text);
const queryFirst = (root, selectors) => selectors.map((selector) => root.querySelector(selector)).find(Boolean);

// A function in `attributes` becomes an event listener. Falsy `children` are skipped.
function updateElement(element, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const createHtml = (tag, attributes = {}, ...children) =>
  updateElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  updateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createHint = (text) => createHtml("span", { class: "hint" }, text);

function setChildren(element, ...children) {
  element.replaceChildren();
  return updateElement(element, {}, children);
}

// Replace the children of `element`. If one of them had the focus, it moves to `focusTarget` and not to the body.
function setChildrenKeepingFocus(element, children, focusTarget = element) {
  if (element.contains(document.activeElement)) focusTarget.focus({ preventScroll: true });
  setChildren(element, children);
}

function createPane(title, description, body, ...controls) {
  const heading = [createHtml("h3", {}, title), description.append ? description : createHint(description)];
  return createHtml("section", { class: "pane" }, createHtml("div", { class: "toolbar" }, heading, controls), body);
}

// `keyHandlers` maps a `KeyboardEvent.key` to its handler while the viewport has the focus.
function createViewport(attributes, keyHandlers) {
  const keydown = (event) => dispatchKey(event, keyHandlers);
  return createHtml("div", { class: "viewport", tabindex: 0, keydown, ...attributes });
}

function dispatchKey(event, keyHandlers) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  if (!Object.hasOwn(keyHandlers, event.key)) return;
  event.preventDefault();
  keyHandlers[event.key]();
}

const NAME_PATTERN = /[%$](?:"[^"]*"|[-\w$.]*[\w$])/;
const TOKEN_KINDS = Object.entries({
  comment: /;.*/,
  name: new RegExp(`-?${NAME_PATTERN.source}`), // includes the sign, to prevent a line break after it
  operation: /@(?:"[^"]*"|llvm[-\w$.]+)|\b(?:[vsp]|ds|lds|image|t?buffer|global|flat|scratch)_\w+|^exp\b/,
  register: /-?\b[vs](?:\d+\b|\[\d+:\d+\])|\b(?:vcc|exec)(?:_lo|_hi)?\b|\bm0\b/,
  number: /(?<![\w.#!])-?(?:0x\w+|\d[\d.]*(?:e[-+]\d+)?)\b/,
});
const TOKEN_PATTERN = new RegExp(TOKEN_KINDS.map(([, pattern]) => `(${pattern.source})`).join("|"), "g");

// Split `text` into child nodes, replacing each match of `pattern` with `createNode(match)`.
function replaceMatches(text, pattern, createNode) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(pattern)) {
    nodes.push(text.slice(end, match.index), createNode(match));
    end = match.index + match[0].length;
  }
  return [...nodes, text.slice(end)];
}

const createToken = (match) => createHtml("span", { class: TOKEN_KINDS[match.indexOf(match[0], 1) - 1][0] }, match[0]);
const highlightSyntax = (text) => replaceMatches(text, TOKEN_PATTERN, createToken);

// Make `element` visible in its viewport, and in the window, which scrolls on a narrow screen.
function revealElement(element) {
  scrollToElement(element);
  element?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Make `element` visible. Unlike `scrollIntoView`, this scrolls only the enclosing viewport.
function scrollToElement(element) {
  const viewport = element?.closest(".viewport");
  if (!viewport) return;
  const [inner, outer] = [element.getBoundingClientRect(), viewport.getBoundingClientRect()];
  const headerHeight = viewport.querySelector(":scope > .sticky")?.offsetHeight ?? 0;
  Object.assign(outer, { y: outer.y + headerHeight, height: outer.height - headerHeight });
  const getCenterOffset = (start, end) => (inner[start] + inner[end] - outer[start] - outer[end]) / 2;
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    viewport.scrollTop += inner.height > outer.height ? inner.top - outer.top : getCenterOffset("top", "bottom");
  }
  if (inner.width < outer.width && (inner.left < outer.left || inner.right > outer.right)) {
    viewport.scrollLeft += getCenterOffset("left", "right");
  }
}
