// The task's shapes at one frame. Python traces `get_scene`, and this runs its operations.

const OPERATIONS = {
  add: (a, b) => a + b, sub: (a, b) => a - b, mul: (a, b) => a * b, truediv: (a, b) => a / b,
  lt: (a, b) => a < b, le: (a, b) => a <= b, gt: (a, b) => a > b, ge: (a, b) => a >= b,
  eq: (a, b) => +a === +b, ne: (a, b) => +a !== +b,
  and_: (a, b) => a && b, or_: (a, b) => a || b, xor: (a, b) => a !== b,
  neg: x => -x, fma: (a, b, c) => a * b + c, fmod: (a, b) => a % b,
  where: (condition, a, b) => (condition ? a : b), list: (...values) => values,
};
const SCENE_MARGIN = 8, TICK_HEIGHT = 18, GEOMETRY_SIZE = 6;
const sceneConstants = data.scene && new Float64Array(decodeBase64(data.scene.constants));
const sceneBounds = new WeakMap();

/** The view in metres, and the visible shapes in the pixels of the env's frames. */
function computeScene(episode, frame) {
  const values = [], forceIndex = data.quantities.length - 1;
  for (const [name, ...operands] of data.scene.operations) {
    const [index] = operands;
    if (name === "constant") values.push(sceneConstants[index]);
    else if (name === "input") values.push(episode.getValue(frame, index < data.stateCount ? index : forceIndex));
    else values.push((OPERATIONS[name] ?? Math[name])(...operands.map(operand => values[operand])));
  }
  const [viewWidth, centre, ...numbers] = values.at(-1);
  const shapes = data.scene.shapes.map((style, index) =>
    ({...style, geometry: numbers.slice(index * GEOMETRY_SIZE, (index + 1) * GEOMETRY_SIZE)}));
  return {viewWidth, centre, shapes: shapes.filter(shape => shape.geometry.every(Number.isFinite))};
}

/** The frame without its empty rows, and extended to whatever shows a state entry. */
function computeSceneBounds(episode) {
  const [width, height] = data.scene.frameSize, xs = [0, width], ys = [];
  for (const frame of episode.steps.keys()) {
    for (const {geometry: [x0, y0, x1, y1, radius, thickness], entry} of computeScene(episode, frame).shapes) {
      const reach = radius + thickness / 2, excess = entry === null ? 0 : height / 2;
      for (const offset of [-reach, reach]) {
        xs.push(...[x0, x1].map(x => clamp(x + offset, -excess, width + excess)));
        ys.push(...[y0, y1].map(y => clamp(y + offset, -excess, height + excess)));
      }
    }
  }
  const [left, right] = findRange(xs);
  return {halfWidth: Math.max(width / 2 - left, right - width / 2), rows: findRange(ys)};
}

function drawShape(svg, {geometry: [x0, y0, x1, y1, radius, thickness], color, entry, isForce}, camera, failedEntry) {
  const angle = Math.atan2(y1 - y0, x1 - x0), dx = -Math.sin(angle) * thickness / 2, dy = Math.cos(angle) * thickness / 2;
  const corners = [[x0 + dx, y0 + dy], [x1 + dx, y1 + dy], [x1 - dx, y1 - dy], [x0 - dx, y0 - dy]];
  const hasFailed = entry !== null && entry === failedEntry;
  const paint = hasFailed ? "var(--failure)" : isForce ? "var(--color)" : color;
  appendElement(svg, "path", {
    d: `M${corners.map(([x, y]) => [camera.toX(x), camera.toY(y)]).join("L")}Z`,
    fill: paint, stroke: paint, "stroke-width": 2 * radius * camera.scale,
    ...(entry !== null && {"data-entry": entry}), ...(hasFailed && {class: "failure"}),
  });
}

function drawScene(svg, episode, step) {
  const height = innerWidth < 820 ? 200 : 250, width = resetSvg(svg, height), frame = episode.findFrame(step);
  if (frame === undefined) {
    appendText(svg, width / 2, height / 2, "middle", "Still running; the page omits this step.");
    return;
  }
  if (!sceneBounds.has(episode)) sceneBounds.set(episode, computeSceneBounds(episode));
  const {halfWidth, rows: [top, bottom]} = sceneBounds.get(episode), [frameWidth] = data.scene.frameSize;
  const scale = Math.min((width / 2 - SCENE_MARGIN) / halfWidth, (height - TICK_HEIGHT - 2 * SCENE_MARGIN) / (bottom - top));
  const camera = {
    scale,
    toX: x => width / 2 + (x - frameWidth / 2) * scale,
    toY: y => (height - TICK_HEIGHT) / 2 + (y - (top + bottom) / 2) * scale,
  };
  const hasEnded = step >= episode.lastStep, hasFailed = hasEnded && episode.outcome.kind === "failure";
  const {viewWidth, centre, shapes} = computeScene(episode, frame), pixelsPerMetre = frameWidth * scale / viewWidth;
  const halfView = (width / 2 - 20) / pixelsPerMetre;
  for (const tick of listTicks(centre - halfView, centre + halfView, width / 55)) {
    const x = width / 2 + (tick - centre) * pixelsPerMetre;
    appendLine(svg, x, height, x, height - 4, "var(--track)", 1);
    appendText(svg, x, height - 7, "middle", `${formatNumber(tick)} m`, {class: "tick"});
  }
  for (const shape of shapes) drawShape(svg, shape, camera, hasFailed ? episode.outcome.entry : null);
  if (hasEnded) {
    const text = `${hasFailed ? "✕ Failed" : "End"} at step ${formatNumber(episode.lastStep)}`;
    appendText(svg, 10, 20, "start", text, {class: hasFailed ? "end failure" : "end"});
  }
}
