// The selection graph view, with each rule's tile, and the control-flow view.

const NODE_HEIGHT = 20;
const NODE_SPACING = 30;
const LINE_HEIGHT = 16;
const PADDING = 8;
const TILE_LIMITS = [6, 12, 24, 48, 96]; // by zoom level

const getInnerNodes = (tree) => (tree.args ? [tree, ...tree.args.flatMap(getInnerNodes)] : []);
const getLeaves = (tree) => (tree.args ? tree.args.flatMap(getLeaves) : [tree]);
const createLabel = (x, y, text, className) =>
  createSvg("text", { x, y, class: className, "text-anchor": "middle" }, text);
const createCanvas = (label, keyHandlers) =>
  createViewport({ class: "viewport canvas", role: "application", "aria-label": label }, keyHandlers);

// Return up to `limit` tiles: `seeds`, then their transitive operands and users in breadth-first order.
function findNeighborTiles(liveTiles, seeds, limit) {
  if (liveTiles.length <= limit) return new Set(liveTiles);
  const visited = new Set(seeds);
  const queue = seeds.flatMap((tile) => [[tile, "operands"], [tile, "users"]]);
  for (const [tile, direction] of queue) {
    for (const neighbor of tile[direction].slice(0, direction === "users" ? Math.ceil(limit / 4) : undefined)) {
      if (visited.size >= limit || visited.has(neighbor)) continue;
      visited.add(neighbor);
      queue.push([neighbor, direction]);
    }
  }
  return visited;
}

// Compute the `width` and `depth` of each subtree. A leaf for which `hasEdge` is true gets no text.
function measureTree(tree, hasEdge) {
  if (!tree.args) {
    const text = hasEdge(tree) ? "" : truncateText(tree.leaf, 14);
    return { tree, text, width: text.length * CHAR_WIDTH + 12, depth: text ? 1 : 0 };
  }
  const text = truncateText((tree.name && `${truncateText(tree.name, 16)} = `) + tree.op.replace("amdgcn.", ""), 44);
  const children = tree.args.map((arg) => measureTree(arg, hasEdge));
  const nodeWidth = text.length * CHAR_WIDTH + 12;
  const width = Math.max(nodeWidth + 6, getSum(children.map((child) => child.width)));
  return { tree, text, children, nodeWidth, width, depth: 1 + getMax(children.map((child) => child.depth)) };
}

// Return the shapes of `node` and of its operands above it. Append each leaf that has an edge to `ports`.
function drawNode(node, left, y, ports, className) {
  const [centerX, childY] = [left + node.width / 2, y - NODE_SPACING];
  const gap = (node.width - getSum(node.children.map((child) => child.width))) / node.children.length;
  const shapes = [];
  for (const child of node.children) {
    const x = left + (gap + child.width) / 2;
    const endX = clamp(x, centerX - node.nodeWidth / 2 + 6, centerX + node.nodeWidth / 2 - 6);
    const startY = child.text ? childY + NODE_HEIGHT : 0;
    shapes.push(createSvg("path", { class: "edge", d: `M${x},${startY}V${y - 9}L${endX},${y}` }));
    if (child.children) shapes.push(...drawNode(child, left + gap / 2, childY, ports, "node folded"));
    else if (child.text) shapes.push(createLabel(x, childY + 16, child.text, "muted"));
    else ports.push({ tileIndex: child.tree.tile, port: x });
    left += gap + child.width;
  }
  const bounds = { x: centerX - node.nodeWidth / 2, y, width: node.nodeWidth, height: NODE_HEIGHT, rx: 10 };
  const attributes = { class: className, "data-positions": node.tree.position };
  return [...shapes, createSvg("g", attributes, createSvg("rect", bounds), createLabel(centerX, y + 14, node.text))];
}

function createTileBox(tile, hasEdge) {
  const root = measureTree(tile.root, hasEdge);
  const opcodes = truncateText([...new Set(tile.code)].join(", "), 40);
  const captions = [[tile.rule && `rule ${tile.rule}`, "strong"], [opcodes !== tile.rule && opcodes, "muted"]]
    .filter(([text]) => text);
  const width = Math.max(root.width, ...captions.map(([text]) => text.length * CHAR_WIDTH)) + 2 * PADDING;
  const rootY = PADDING + (root.depth - 1) * NODE_SPACING;
  const height = rootY + NODE_HEIGHT + captions.length * LINE_HEIGHT + PADDING;
  const ports = [];
  const nodes = drawNode(root, (width - root.width) / 2, rootY, ports, "node");
  const labels = captions.map(([text, className], index) =>
    createLabel(width / 2, rootY + NODE_HEIGHT + (index + 1) * LINE_HEIGHT, text, className));
  const outline = createSvg("rect", { width, height, rx: 8 });
  const className = ["tile", tile.rule && "has-rule", tile.isDifferent && "different"].filter(Boolean).join(" ");
  const shape = createSvg("g", { class: className }, outline, nodes, labels);
  return { tile, width, height, ports, shape };
}

// Draw `visibleTiles` into `viewport`, and return their boxes.
function drawTiles(viewport, tiles, visibleTiles) {
  const boxByTile = new Map();
  for (const tile of tiles.filter((candidate) => visibleTiles.has(candidate))) {
    boxByTile.set(tile, createTileBox(tile, (leaf) => boxByTile.has(tiles[leaf.tile])));
  }
  const boxes = [...boxByTile.values()];
  const edges = boxes.flatMap((to) =>
    to.ports.map(({ tileIndex, port }) => ({ from: boxByTile.get(tiles[tileIndex]), to, port })));
  drawGraph(viewport, layOutGraph(boxes, edges), edges, boxes);
  return boxes;
}

// Set the `positions`, `operands` and `users` of each live tile, and return those tiles.
function linkLiveTiles(tiles) {
  const liveTiles = tiles.filter((tile) => !tile.isDropped);
  for (const tile of liveTiles) tile.users = [];
  for (const tile of liveTiles) {
    tile.positions = getInnerNodes(tile.root).map((node) => node.position);
    const operands = new Set(getLeaves(tile.root).map((leaf) => tiles[leaf.tile]));
    tile.operands = [...operands].filter((operand) => operand && !operand.isDropped);
    for (const operand of tile.operands) operand.users.push(tile);
  }
  return liveTiles;
}

// Return the tiles that cover `position`, or else a related position, or else the nearest tile in the source.
function findSeedTiles(liveTiles, position) {
  const findCovering = (positions) => liveTiles.filter((tile) => tile.positions.some((p) => positions.includes(p)));
  const nearest = liveTiles.find((tile) => tile.root.position >= position) ?? liveTiles.at(-1);
  const candidates = [findCovering([position]), findCovering(getEntry(position).relatedPositions), [nearest]];
  return candidates.find((seeds) => seeds.length).slice(-8).filter(Boolean);
}

// Return the buttons and key handlers that call `zoom(-1)` and `zoom(1)`.
function createZoomControls(zoom, outLabel, inLabel) {
  const buttons = [[-1, "−", outLabel], [1, "+", inLabel]].map(([direction, symbol, title]) =>
    createHtml("button", { "aria-label": title, title, click: () => zoom(direction) }, symbol));
  return { buttons, keyHandlers: { "+": () => zoom(1), "=": () => zoom(1), "-": () => zoom(-1) } };
}

// Return the shader's covers, with `isDifferent` set on each tile that the other cover does not have.
function createCovers({ covers, tiles }) {
  const getShape = ({ rule, isDropped, root }) => JSON.stringify([rule, isDropped, root]);
  const replacedTiles = covers.at(-1).replacedTiles;
  const isDifferent = (index) => index in replacedTiles && getShape(replacedTiles[index]) !== getShape(tiles[index]);
  return covers.map((cover) => {
    const coverTiles = tiles.map((tile, i) => ({ ...(cover.replacedTiles[i] ?? tile), isDifferent: isDifferent(i) }));
    return { ...cover, tiles: coverTiles, liveTiles: linkLiveTiles(coverTiles) };
  });
}

// Return the bar that switches between `covers`. Its `update` function shows which one is current.
function createCoverBar(covers, showCover, showNextDifference) {
  const buttons = covers.map(({ name, instructionCount }) => createHtml("button",
    { "data-cover": name, click: () => showCover(name) }, `${name}: ${formatCount(instructionCount, "instruction")}`));
  const nextButton = createHtml("button", { class: "next-difference", click: showNextDifference }, "Next difference");
  const status = createHint("");
  function update(cover) {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", covers[index] === cover));
    const count = cover.liveTiles.filter((tile) => tile.isDifferent).length;
    const difference = count ? `Green: ${formatCount(count, "tile")} only in this cover.` : "The covers are the same.";
    const scope = cover !== covers[0] && ` The inspector and the other views show the ${covers[0].name} cover.`;
    setChildren(status, difference, count && scope);
    nextButton.hidden = !count;
  }
  const element = createHtml("div", { class: "toolbar" }, createHtml("h3", {}, "Cover"), buttons, status, nextButton);
  element.hidden = covers.length < 2;
  return { element, update };
}

function createGraphView(panel) {
  const covers = createCovers(state.shader);
  let cover = covers[0];
  const showCover = (name) => {
    cover = covers.find((candidate) => candidate.name === name) ?? covers[0];
    focusedTile = null;
    selectTarget(state.selection);
  };
  const showNextDifference = () => {
    const differences = cover.liveTiles.filter((tile) => tile.isDifferent);
    const focusedIndex = cover.tiles.indexOf(focusedTile);
    focusTile(differences.find((tile) => cover.tiles.indexOf(tile) > focusedIndex) ?? differences[0]);
  };
  const coverBar = createCoverBar(covers, showCover, showNextDifference);
  let [zoomLevel, boxes, focusedTile] = [1, [], null];
  const zoom = (direction) => {
    zoomLevel = clamp(zoomLevel + direction, 0, TILE_LIMITS.length - 1);
    selectTarget(state.selection);
  };
  const focusTile = (tile) => {
    focusedTile = tile ?? focusedTile;
    if (focusedTile) selectPosition(focusedTile.root.position);
  };
  const getAdjacentTile = (offset) => {
    const order = boxes.toSorted((a, b) => a.y - b.y || a.x - b.x).map((box) => box.tile);
    return order[order.indexOf(focusedTile) + offset];
  };
  const viewport = createCanvas("Selection graph", {
    ArrowUp: () => focusTile(focusedTile?.operands[0]),
    ArrowDown: () => focusTile(focusedTile?.users[0]),
    ArrowLeft: () => focusTile(getAdjacentTile(-1)),
    ArrowRight: () => focusTile(getAdjacentTile(1)),
  });
  const description = createHint("");
  const { buttons, keyHandlers } = createZoomControls(zoom, "Fewer tiles", "More tiles");
  panel.append(createPane("Selection graph", description, viewport, buttons));
  viewport.before(coverBar.element);

  function update() {
    const { tiles, liveTiles } = cover;
    coverBar.update(cover);
    const seeds = findSeedTiles(liveTiles, state.selection.position);
    if (focusedTile?.root.position !== state.selection.position) focusedTile = seeds.at(-1);
    boxes = drawTiles(viewport, tiles, findNeighborTiles(liveTiles, seeds, TILE_LIMITS[zoomLevel]));
    const count = boxes.length < liveTiles.length && `${boxes.length} of ${liveTiles.length} tiles; click to recenter.`;
    setChildren(description, "A tile is the nodes that one rule covers; dashed nodes are folded. ", count);
    const box = boxes.find(({ tile }) => tile === focusedTile);
    const { clientWidth, clientHeight } = viewport;
    if (box) viewport.scrollTo(box.centerX - clientWidth / 2, box.y + (box.height - clientHeight) / 2);
  }
  const toggleCover = () => showCover(covers.find((candidate) => candidate !== cover)?.name);
  return {
    update,
    keyHandlers: { ...keyHandlers, c: toggleCover, n: showNextDifference },
    getParameters: () => ({ cover: cover.name }),
    setParameters: (parameters) => showCover(parameters.get("cover")),
  };
}

function createBlockBox(block, blockIndex) {
  const lines = [block.title, ...block.lines].map((text) => truncateText(text, 36));
  const width = getMax(lines.map((text) => text.length)) * CHAR_WIDTH + 3 * PADDING;
  const height = lines.length * LINE_HEIGHT + 1.5 * PADDING;
  const labels = lines.map((text, index) =>
    createLabel(width / 2, (index + 1) * LINE_HEIGHT + 2, text, ["strong", "muted"][index]));
  const target = { "data-positions": block.positions.join(" ") || undefined, "data-line": block.line || undefined };
  const outline = createSvg("rect", { width, height, rx: 6 });
  const shape = createSvg("g", { class: "block", "data-block": blockIndex, ...target }, outline, labels);
  // The entry block is alone at the top, even if a rotated loop's first block has no forward edge into it.
  return { width, height, shape, minLayer: Math.min(blockIndex, 1), isPinned: blockIndex === 0 };
}

// Route `edge` through the gaps between layers and up the right side, in channel number `channel`.
function routeBackEdge(edge, boxes, channel) {
  const { from, to } = edge;
  const spannedBoxes = boxes.filter((box) => box.y >= to.y && box.y <= from.y);
  edge.right = getMax(spannedBoxes.map((box) => box.x + box.width)) + 16 + 8 * channel;
  const bottom = getMax(spannedBoxes.map((box) => box.y + box.height)) + 8;
  const [startX, endX] = [from, to].map((box) => box.x + box.width - 12);
  edge.path = `M${startX},${from.y + from.height}V${bottom}H${edge.right}V${to.y - 13}H${endX}V${to.y}`;
}

function drawCfg(viewport, blocks) {
  const boxes = blocks.map(createBlockBox);
  const edges = blocks.flatMap((block, from) => block.edges.map(([to, text]) =>
    ({ from: boxes[from], to: boxes[to], port: boxes[to].width / 2, text, isBackEdge: to <= from })));
  const { forwardEdges = [], backEdges = [] } = Object.groupBy(edges, (edge) =>
    edge.isBackEdge ? "backEdges" : "forwardEdges");
  const size = layOutGraph(boxes, forwardEdges);
  backEdges.forEach((edge, index) => routeBackEdge(edge, boxes, index % 4));
  size.width = getMax([size.width, ...backEdges.map((edge) => edge.right + MARGIN)]) + 40;
  const labels = forwardEdges.filter((edge) => edge.text).map(({ from, to, dummies, text }) => {
    const x = (dummies[0] ?? to).centerX;
    return createLabel(x + (x < from.centerX - 1 ? -24 : 24), from.y + from.height + LAYER_GAP - 8, text, "muted");
  });
  drawGraph(viewport, size, edges, boxes, labels);
}

// Show the code of `block` in the side-by-side view: its assembly if `isLinear`, or else its IR.
function openBlock(block, isLinear) {
  if (!block) return;
  if (block.dataset.positions) state.selection = getTarget(block);
  showView(getViewIndex("code"), { focus: "none" });
  const listing = state.view.panel.querySelector(`[aria-label="${isLinear ? "Final assembly" : "LLVM IR"}"]`);
  const row = listing.querySelector(isLinear ? `[data-block="${block.dataset.block}"]` : ".active");
  listing.focus({ preventScroll: true });
  if (isLinear) listing.scrollTop = row.offsetTop;
  selectRow(row);
  revealElement(row);
}

function createCfgLegend() {
  const createEntry = (className, text) => createHtml("span", {},
    createSvg("svg", { width: 26, height: 10 }, createSvg("path", { class: className, d: "M0,5H22" })), text);
  const entries = [createEntry("edge", "forward edge"), createEntry("edge back", "back edge of a loop")];
  return createHtml("p", { class: "legend hint" }, entries, "Enter or a double click opens a block's code");
}

function createControlFlowView(panel) {
  const graphs = [
    ["Logical CFG", "the paths of one lane", state.shader.logicalCfg],
    ["Linear CFG", "the paths of the wave, which runs both sides of a divergent branch", state.shader.linearCfg],
  ];
  let zoomLevel = 0;
  const resize = () => viewports.forEach((viewport) => scaleGraph(viewport, Math.SQRT2 ** zoomLevel));
  const zoom = (direction) => {
    zoomLevel = clamp(zoomLevel + direction, -6, 2);
    resize();
    scrollToHighlights();
  };
  const zoomControls = graphs.map(() => createZoomControls(zoom, "Zoom out", "Zoom in"));
  const viewports = graphs.map(([title, description], index) => {
    const focusOther = () => viewports[1 - index].focus();
    const viewport = createCanvas(title, {
      ArrowUp: () => moveCursor(viewport, -1),
      ArrowDown: () => moveCursor(viewport, 1),
      ArrowLeft: focusOther,
      ArrowRight: focusOther,
      Enter: () => openBlock(findCursor(viewport), index === 1),
    });
    viewport.addEventListener("dblclick", (event) => openBlock(event.target.closest(".block"), index === 1));
    panel.append(createPane(title, description, viewport, zoomControls[index].buttons));
    viewport.after(createCfgLegend());
    return viewport;
  });
  const initialize = () => graphs.forEach(([, , blocks], index) => drawCfg(viewports[index], blocks));
  return { initialize, resize, keyHandlers: zoomControls[0].keyHandlers };
}
