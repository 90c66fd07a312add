// Each quantity as a number and as a plot with a cursor. The x axis is the index in the timeline.

const PLOT_HEIGHT = 100, MAX_MARKED_TURNS = 3;

/** The timeline's indices after which steps are omitted. */
function findGaps(timeline) {
  return [...timeline.keys()].filter(index => timeline[index + 1] > timeline[index] + 1);
}

function formatSeriesPath(values, gaps, toY) {
  return values.map((value, index) => {
    if (!Number.isFinite(value)) return "";
    const isConnected = Number.isFinite(values[index - 1]) && !gaps.includes(index - 1);
    return `${isConnected ? "L" : "M"}${index},${toY(value).toFixed(2)}`;
  }).join("");
}

/** An unwrapped angle has the same limits around each whole turn. */
function listRepeatedLimits(limit, low, high) {
  const turn = 2 * Math.PI, first = Math.round(low / turn), length = Math.round(high / turn) - first + 1;
  if (limit === null || length > MAX_MARKED_TURNS + 1) return [];
  const centres = Array.from({length}, (_, index) => (first + index) * turn);
  return centres.flatMap(centre => [centre - limit, centre + limit]).filter(x => low <= x && x <= high);
}

function drawPlot(row, quantityIndex, episodes, timeline, gaps) {
  const {name, scale, limit} = data.quantities[quantityIndex], end = timeline.length - 1;
  const series = episodes.map(episode =>
    timeline.map(step => episode.getPlottedValue(episode.framesByStep.get(step), quantityIndex)));
  let [low, high] = findRange(series.flat());
  if (low > high) [low, high] = [0, 0];
  // A limit far from the data would flatten the curve.
  const limits = episodes.some(episode => episode.unwrappedAngles.has(quantityIndex))
    ? listRepeatedLimits(limit, low, high)
    : (limit === null ? [] : [-limit, limit]).filter(x => (x < 0 ? low < x / 2 : high > x / 2));
  [low, high] = findRange([low, high, ...limits]);
  const toY = value => PLOT_HEIGHT * (high > low ? 0.94 - 0.88 * (value - low) / (high - low) : 0.5);
  const range = appendElement(row, "div", {class: "range"});
  for (const value of [high, low]) appendElement(range, "span", {}, formatNumber(value * scale, 3));
  const svg = appendElement(row, "svg", {
    class: "plot", viewBox: `0 0 ${end} ${PLOT_HEIGHT}`, preserveAspectRatio: "none",
    height: data.quantities.length > 7 ? 34 : data.scene ? 40 : 64, role: "img", "aria-label": `${name} against time`,
  });
  if (low < 0 && high > 0) appendLine(svg, 0, toY(0), end, toY(0), "var(--grid)", 1);
  for (const y of limits.map(toY)) appendLine(svg, 0, y, end, y, "var(--muted)", 1, {"stroke-dasharray": "3 4"});
  for (const gap of gaps) appendLine(svg, gap + 0.5, 0, gap + 0.5, PLOT_HEIGHT, "var(--grid)", 7, {class: "gap"});
  episodes.forEach(({outcome, lastStep}, paneIndex) => {
    const d = formatSeriesPath(series[paneIndex], gaps, toY);
    appendElement(svg, "path", {d, class: `series-${paneIndex}`, stroke: getPaneColor(paneIndex), "stroke-width": 1.3});
    if (outcome.kind !== "failure") return;
    const x = timeline.indexOf(lastStep), width = outcome.entry === quantityIndex ? 6 : 2;
    appendLine(svg, x, 0, x, PLOT_HEIGHT, "var(--failure)", width, {class: "failure"});
  });
  return svg;
}

function drawPlotLegend(policies, episodes) {
  const legend = getElement("plot-legend");
  legend.replaceChildren();
  legend.hidden = policies.length === 1;
  policies.forEach(({name}, paneIndex) => {
    const entry = appendElement(legend, "span", {style: `color: ${getPaneColor(paneIndex)}`}, name);
    entry.prepend(appendElement(entry, "i", {class: `swatch series-${paneIndex}`}));
  });
  getElement("angle-note").hidden = !episodes.some(episode => episode.unwrappedAngles.size);
}

/**
 * Draws the plots, and returns a function that shows a step, given with its index in `timeline`.
 * `seekGesture` gets such indices from a drag or a tap.
 */
function drawPlots(policies, episodes, timeline, seekGesture) {
  drawPlotLegend(policies, episodes);
  const container = getElement("plot-rows"), gaps = findGaps(timeline), end = timeline.length - 1;
  container.replaceChildren();
  const rows = data.quantities.map(({name, unit}, quantityIndex) => {
    const row = appendElement(container, "div", {class: "plot-row"});
    row.hidden = quantityIndex >= data.maxPlottedEntries && quantityIndex < data.stateCount;
    const readout = appendElement(row, "div", {class: "readout"}, unit ? `${name} (${unit})` : name);
    const values = appendElement(readout, "span");
    const outputs = policies.map(({shortName}, paneIndex) => {
      const label = appendElement(values, "label", {style: `color: ${getPaneColor(paneIndex)}`});
      if (policies.length > 1) appendElement(label, "small", {}, shortName);
      return appendElement(label, "output", {"aria-live": "off"});
    });
    const svg = drawPlot(row, quantityIndex, episodes, timeline, gaps);
    listenToDrags(svg, seekGesture, x => Math.round(end * x / svg.getBoundingClientRect().width));
    return {outputs, cursor: appendLine(svg, 0, 0, 0, PLOT_HEIGHT, "var(--text)", 1.5, {class: "cursor"})};
  });
  const axisRow = appendElement(container, "div", {class: "plot-row axis-row"});
  const stepText = appendElement(axisRow, "b", {class: "step"});
  const axis = appendElement(axisRow, "div", {class: "time-axis"});
  for (const step of [0, timeline[end]]) appendElement(axis, "span", {}, formatNumber(step));
  const omitted = gaps.map(gap => `${formatNumber(timeline[gap] + 1)} to ${formatNumber(timeline[gap + 1] - 1)}`);
  getElement("gaps").hidden = !gaps.length;
  getElement("gaps").textContent = `Grey bar: steps ${omitted.join(" and ")} are simulated but not on the page.`;

  return (step, index) => {
    stepText.textContent = formatStep(step, episodes);
    rows.forEach(({outputs, cursor}, quantityIndex) => {
      setAttributes(cursor, {x1: index, x2: index});
      episodes.forEach((episode, paneIndex) => {
        const value = episode.getPlottedValue(episode.framesByStep.get(step), quantityIndex);
        const hasEnded = step > episode.lastStep, output = outputs[paneIndex];
        output.textContent = hasEnded ? "ended" : formatNumber(value * data.quantities[quantityIndex].scale);
        output.classList.toggle("has-ended", hasEnded);
      });
    });
  };
}
