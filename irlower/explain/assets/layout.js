// Layered graph drawing (Sugiyama's method), top to bottom. Input: boxes with `width` and `height`, in topological
// order, and edges { from, to, port }, where `port` is the x offset of the end point in `to`. Output: `x` and `y` of
// each box, and the SVG `path` of each edge.

const LAYER_GAP = 34;
const BOX_GAP = 18;
const MARGIN = 16;
const CHAR_WIDTH = 7.25; // at the diagrams' font size
const SWEEP_COUNT = 6;
let markerCount = 0;

// Longest-path layering. A box with more successors than predecessors then moves down, to shorten its edges.
// A box's optional `minLayer` is its lowest layer, and `isPinned` prevents the move.
function assignLayers(boxes, edges) {
  for (const box of boxes) Object.assign(box, { upperLinks: [], lowerLinks: [], predecessors: [], successors: [] });
  for (const { from, to } of edges) {
    to.predecessors.push(from);
    from.successors.push(to);
  }
  for (const box of boxes) {
    box.layer = getMax([box.minLayer ?? 0, ...box.predecessors.map((predecessor) => predecessor.layer + 1)]);
  }
  for (const box of boxes.toReversed()) {
    if (box.isPinned || box.successors.length <= box.predecessors.length) continue;
    box.layer = Math.min(...box.successors.map((successor) => successor.layer)) - 1;
  }
}

// Give each edge a dummy box in every layer that it crosses, so that no real box overlaps it.
function insertDummyBoxes(layers, edges) {
  for (const edge of edges) {
    edge.dummies = [];
    for (let layer = edge.from.layer + 1; layer < edge.to.layer; layer++) {
      edge.dummies.push({ width: 0, height: 0, layer, upperLinks: [], lowerLinks: [] });
      layers[layer].push(edge.dummies.at(-1));
    }
    const chain = [edge.from, ...edge.dummies, edge.to];
    chain.slice(1).forEach((lowerBox, index) => {
      const offset = lowerBox === edge.to ? edge.port - lowerBox.width / 2 : 0;
      lowerBox.upperLinks.push({ box: chain[index], offset: -offset });
      chain[index].lowerLinks.push({ box: lowerBox, offset });
    });
  }
}

// Set each `centerX` as close to `barycenter` as the order allows. Overlapping boxes merge into one cluster.
function resolveOverlaps(layer) {
  const clusters = [];
  for (const box of layer) {
    const width = box.width + BOX_GAP;
    let cluster = { boxes: [box], width, left: box.barycenter - width / 2 };
    while (clusters.length && clusters.at(-1).left + clusters.at(-1).width > cluster.left) {
      const previous = clusters.pop();
      const boxes = [...previous.boxes, ...cluster.boxes];
      const leftSum = previous.left * previous.boxes.length + (cluster.left - previous.width) * cluster.boxes.length;
      cluster = { boxes, width: previous.width + cluster.width, left: leftSum / boxes.length };
    }
    clusters.push(cluster);
  }
  for (let { boxes, left } of clusters) {
    for (const box of boxes) {
      box.centerX = left + (box.width + BOX_GAP) / 2;
      left += box.width + BOX_GAP;
    }
  }
}

// One sweep of the barycenter heuristic. `linkKey` selects the links to the previously placed layer.
function sweepLayers(layers, linkKey) {
  for (const layer of layers) {
    for (const box of layer) {
      const neighborXs = box[linkKey].map((link) => link.box.centerX + link.offset);
      box.barycenter = neighborXs.length ? getSum(neighborXs) / neighborXs.length : (box.centerX ?? 0);
    }
    resolveOverlaps(layer.sort((a, b) => a.barycenter - b.barycenter));
  }
}

function routeEdge({ from, to, dummies, port }, layerTops, layerBottoms) {
  let [x, y] = [from.centerX, layerBottoms[from.layer]];
  let path = `M${x},${from.y + from.height}V${y}`;
  for (const box of [...dummies, to]) {
    const [startX, top] = [x, layerTops[box.layer]];
    const controlY = (y + top) / 2;
    [x, y] = box === to ? [to.x + port, to.y] : [box.centerX, layerBottoms[box.layer]];
    path += `C${startX},${controlY} ${x},${controlY} ${x},${top - 6}V${y}`;
  }
  return path;
}

// Return the `width` and `height` of the whole graph.
function layOutGraph(boxes, edges) {
  assignLayers(boxes, edges);
  const layers = Array.from({ length: getMax(boxes.map((box) => box.layer)) + 1 }, () => []);
  for (const box of boxes) layers[box.layer].push(box);
  insertDummyBoxes(layers, edges);
  for (let sweep = 0; sweep < SWEEP_COUNT; sweep++) {
    sweepLayers(layers, "upperLinks");
    sweepLayers(layers.toReversed(), "lowerLinks");
  }
  sweepLayers(layers, "upperLinks");
  const left = layers.flat().reduce((minimum, box) => Math.min(minimum, box.centerX - box.width / 2), Infinity);
  const [layerTops, layerBottoms] = [[], []];
  for (const layer of layers) {
    layerTops.push(layerBottoms.length ? layerBottoms.at(-1) + LAYER_GAP : MARGIN);
    layerBottoms.push(layerTops.at(-1) + getMax(layer.map((box) => box.height)));
    for (const box of layer) {
      box.centerX += MARGIN - left;
      [box.x, box.y] = [box.centerX - box.width / 2, layerTops.at(-1)];
    }
  }
  for (const edge of edges) edge.path = routeEdge(edge, layerTops, layerBottoms);
  const right = getMax(layers.flat().map((box) => box.x + box.width));
  return { width: right + MARGIN, height: layerBottoms.at(-1) + MARGIN };
}

// Draw a laid-out graph into `viewport`. Each of `boxes` has an SVG `shape`.
function drawGraph(viewport, { width, height }, edges, boxes, labels = []) {
  const id = `arrow-${markerCount++}`;
  const marker = { id, viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" };
  const arrowhead = createSvg("marker", marker, createSvg("path", { d: "M0,0L8,4L0,8z" }));
  const paths = edges.map(({ path, isBackEdge }) =>
    createSvg("path", { class: isBackEdge ? "edge back" : "edge", d: path, "marker-end": `url(#${id})` }));
  const shapes = boxes.map((box) => updateElement(box.shape, { transform: `translate(${box.x},${box.y})` }));
  const attributes = { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true };
  setChildren(viewport, createSvg("svg", attributes, arrowhead, paths, shapes, labels));
  scaleGraph(viewport, 1);
}

// Size the graph in `viewport`. At a `zoomFactor` of 1, a small graph is scaled up to fill it.
function scaleGraph(viewport, zoomFactor) {
  const { width, height } = viewport.firstChild.viewBox.baseVal;
  const fitScale = Math.min(viewport.clientWidth / width, viewport.clientHeight / height) - 0.02;
  const scale = zoomFactor * clamp(fitScale, 1, 1.5);
  updateElement(viewport.firstChild, { width: width * scale, height: height * scale });
}
