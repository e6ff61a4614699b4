// The registers view. The x axis is the instruction index; register pressure is above one row per register.

const AXIS_WIDTH = 64;
const PRESSURE_HEIGHT = 40;
const CHART_GAP = 10;
const SNAP_DISTANCE = 3; // pixels; an instruction can be narrower than the pointer's precision

function drawSegment(segment, scale, top, rowHeight) {
  const [x, y] = [segment.start * scale, top + (segment.half * rowHeight) / 2];
  const [width, height] = [(segment.end - segment.start) * scale, (segment.halves * rowHeight) / 2];
  const labelFits = height >= 10 && width >= 6 * segment.name.length + 6;
  const label = labelFits && createSvg("text", { x: x + 3, y: y + height / 2 + 3.5 }, segment.name);
  const shapes = [createSvg("title", {}, segment.name), createSvg("rect", { x, y, width, height, rx: 2 }), label];
  return createSvg("g", { class: "segment", "data-positions": segment.position }, shapes);
}

const createAxisLabel = (y, text, className = "muted") =>
  createSvg("text", { x: AXIS_WIDTH - 8, y, class: className, "text-anchor": "end" }, text);

// This function and `drawLiveRanges` append the shapes of `bank` to `axis` and `plot`, and return their bottom y.
function drawPressure(bank, scale, top, axis, plot) {
  const [peak, bottom] = [getMax(bank.pressure), top + CHART_GAP + PRESSURE_HEIGHT];
  const steps = bank.pressure.map((count, i) => `V${bottom - (PRESSURE_HEIGHT * count) / peak}H${(i + 1) * scale}`);
  axis.push(createAxisLabel(bottom - 20, bank.name, "strong"), createAxisLabel(bottom - 6, `peak ${peak}`));
  plot.push(createSvg("path", { class: "pressure", d: `M0,${bottom}${steps.join("")}V${bottom}z` }));
  return bottom;
}

function drawLiveRanges(bank, scale, top, axis, plot) {
  const rowHeight = clamp(Math.floor(200 / bank.rows.length), 12, 26);
  bank.rows.forEach((name, index) => {
    const y = top + CHART_GAP + (index + 0.5) * rowHeight;
    axis.push(createAxisLabel(y + 3.5, name));
    plot.push(createSvg("line", { class: "grid", x2: bank.pressure.length * scale, y1: y, y2: y }));
  });
  for (const segment of bank.segments) plot.push(drawSegment(segment, scale, top + CHART_GAP, rowHeight));
  return top + CHART_GAP + bank.rows.length * rowHeight;
}

// Return a label for each of `insts`, or none if `scale` leaves fewer than 8 characters for each.
function drawOpcodeLabels(insts, scale) {
  const maxLength = Math.floor(scale / CHAR_WIDTH) - 1;
  return (maxLength < 8 ? [] : insts).map(([, opcode], index) =>
    createSvg("text", { x: index * scale + 4, y: 15, class: "muted" }, truncateText(opcode, maxLength)));
}

function drawChart(banks, scale, drawBank, className, header = []) {
  const [axis, plot] = [[], [...header]];
  let bottom = header.length ? 12 : 0;
  for (const bank of banks) if (bank.rows.length) bottom = drawBank(bank, scale, bottom, axis, plot);
  const [width, height] = [banks[0].pressure.length * scale + CHART_GAP, bottom + CHART_GAP];
  const marker = createSvg("line", { class: "index-marker", y2: height });
  const axisSvg = createSvg("svg", { width: AXIS_WIDTH, height }, axis);
  const svgs = [axisSvg, createSvg("svg", { width, height }, plot, marker)];
  return createHtml("div", { class: `chart ${className}`, "aria-hidden": true }, svgs);
}

// Return the index of the highest `pressure` within SNAP_DISTANCE of `x`, and of equal ones the nearest.
function findClickedIndex(pressure, x, scale) {
  const getIndex = (offset) => clamp(Math.floor((x + offset) / scale), 0, pressure.length - 1);
  let bestIndex = getIndex(0);
  if (scale > 2 * SNAP_DISTANCE) return bestIndex;
  for (let index = getIndex(-SNAP_DISTANCE); index <= getIndex(SNAP_DISTANCE); index++) {
    if (pressure[index] > pressure[bestIndex]) bestIndex = index;
  }
  return bestIndex;
}

function renderLiveValues(bank, instIndex) {
  const segments = bank.segments.filter(({ start, end }) => start <= instIndex && instIndex < end);
  const items = segments.sort((a, b) => a.half - b.half).map(({ name, register, position }) =>
    createHtml("li", {}, createHtml("code", { class: "register" }, register), createLink({ position, line: 0 }, name)));
  return [createHtml("h3", {}, `${bank.name}: ${bank.pressure[instIndex]} live`), createHtml("ul", {}, items)];
}

function createAllocationNote(banks) {
  const counts = banks.map((bank) => `${bank.name}: ${bank.allocatedCount} allocated, peak ${getMax(bank.pressure)}. `);
  const reason = "The peak counts the registers that are live at one time. The header counts all up to the highest " +
    "one used, with the gaps that alignment and fixed inputs leave, and special SGPRs such as VCC.";
  return createHtml("p", { class: "legend hint" }, createHtml("span", {}, createHtml("b", {}, counts), reason));
}

function createRegistersView(panel) {
  const { banks, insts } = state.shader.registers;
  const drawnBanks = banks.filter((bank) => bank.rows.length);
  let [zoomFactor, scale, instIndex] = [1, 1, 0];
  const moveMarker = (index) => {
    instIndex = clamp(index, 0, insts.length - 1);
    selectPosition(insts[instIndex][0]);
  };
  const makeMoveHandler = (offset) => () => moveMarker(instIndex + offset);
  const moveToPeak = ({ pressure }) => moveMarker(pressure.indexOf(getMax(pressure)));
  const zoom = (direction) => {
    zoomFactor = clamp(zoomFactor * 2 ** direction, 1, 64);
    drawCharts();
    selectTarget(state.selection);
  };
  const [ArrowLeft, ArrowRight, Home, End] = [-1, 1, -Infinity, Infinity].map(makeMoveHandler);
  const attributes = { role: "application", "aria-label": "Live ranges" };
  const viewport = createViewport(attributes, { ArrowLeft, ArrowRight, Home, End });
  const status = createHtml("span");
  const description = "Register pressure, and each value's live range. Click the pressure to move the marker.";
  const { buttons, keyHandlers } = createZoomControls(zoom, "Zoom out", "Zoom in");
  const liveValues = createHtml("div", { class: "viewport live-values", tabindex: 0, "aria-label": "Live values" });
  panel.append(createPane("Live ranges", description, viewport, buttons));
  panel.append(createPane("Live values", status, liveValues));
  viewport.after(createAllocationNote(banks));

  // A click on the plot moves the marker there. A click on the axis moves it to the peak.
  function handlePressureClick({ currentTarget, clientX, clientY }) {
    const [axis, plot] = [...currentTarget.children].map((svg) => svg.getBoundingClientRect());
    const bankIndex = Math.floor((plot.bottom - CHART_GAP - clientY) / (PRESSURE_HEIGHT + CHART_GAP));
    const bank = drawnBanks.at(-1 - clamp(bankIndex, 0, drawnBanks.length - 1)) ?? banks[0];
    if (clientX < axis.right) moveToPeak(bank);
    else moveMarker(findClickedIndex(bank.pressure, clientX - plot.left, scale));
  }

  function drawCharts() {
    scale = (zoomFactor * Math.max(viewport.clientWidth - AXIS_WIDTH - 32, 200)) / insts.length;
    const pressureChart = drawChart(banks, scale, drawPressure, "sticky", drawOpcodeLabels(insts, scale));
    pressureChart.addEventListener("click", handlePressureClick);
    setChildren(viewport, pressureChart, drawChart(banks, scale, drawLiveRanges, ""));
  }

  function update() {
    const selectedIndex = insts.findLastIndex(([position]) => position === state.selection.position);
    if (insts[instIndex][0] !== state.selection.position && selectedIndex >= 0) instIndex = selectedIndex;
    const x = (instIndex + 0.5) * scale;
    for (const marker of viewport.querySelectorAll(".index-marker")) updateElement(marker, { x1: x, x2: x });
    const { scrollLeft, clientWidth } = viewport;
    if (x < scrollLeft || x > scrollLeft + clientWidth - AXIS_WIDTH) viewport.scrollLeft = x - clientWidth / 2;
    setChildren(status, "after ", createHtml("code", {}, highlightSyntax(insts[instIndex][1])));
    setChildrenKeepingFocus(liveValues, banks.map((bank) => renderLiveValues(bank, instIndex)));
  }
  return {
    initialize: drawCharts,
    resize: drawCharts,
    update,
    keyHandlers: { ...keyHandlers, v: () => moveToPeak(banks[0]), s: () => moveToPeak(banks[1]) },
    getParameters: () => ({ marker: instIndex }),
    setParameters: (parameters) => (instIndex = parseInteger(parameters, "marker", 0, insts.length - 1) ?? 0),
  };
}
