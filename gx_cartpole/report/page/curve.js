// The learning curve. A point is [evaluations, best fitness, mean fitness].

const MIN_LOGARITHMIC_RATIO = 20;

function listLogarithmicTicks(low, high) {
  const exponents = listTicks(Math.log10(low), Math.log10(high), 6).filter(Number.isInteger);
  const factors = high / low < 300 ? [0.2, 0.5, 1, 2, 5] : [1];
  const ticks = exponents.flatMap(exponent => factors.map(factor => Number(`${factor}e${exponent}`)));
  return [...new Set(ticks)].filter(tick => low <= tick && tick <= high);
}

/**
 * Draws the curve, with a marker for each pane's policy. It returns a function from an x in pixels
 * to the index of the nearest of `data.policies`.
 */
function drawCurve(selectedPolicies) {
  const svg = getElement("curve"), height = 250, width = resetSvg(svg, height);
  const [left, right, top, bottom] = [74, width - 22, 10, height - 36];
  const [low, high] = findRange(data.curve.flatMap(point => point.slice(1))), end = data.curve.at(-1)[0];
  const isLogarithmic = low > 0 && high / low >= MIN_LOGARITHMIC_RATIO;
  const transform = isLogarithmic ? Math.log : value => value;
  const toX = evaluations => left + (right - left) * evaluations / end;
  const span = transform(high) - transform(low);
  const toY = value => bottom - (bottom - top) * (span ? (transform(value) - transform(low)) / span : 0.5);
  for (const tick of isLogarithmic ? listLogarithmicTicks(low, high) : listTicks(low, high, 6)) {
    appendLine(svg, left, toY(tick), right, toY(tick), "var(--grid)", 1);
    appendText(svg, left - 6, toY(tick) + 4, "end", formatNumber(tick, 6), {class: "tick"});
  }
  appendLine(svg, left, bottom, right, bottom, "var(--track)", 1);
  for (const tick of listTicks(0, end, (right - left) / 60).filter(Number.isInteger)) {
    appendLine(svg, toX(tick), bottom, toX(tick), bottom + 4, "var(--track)", 1);
    appendText(svg, toX(tick), bottom + 16, "middle", formatNumber(tick), {class: "tick"});
  }
  appendText(svg, (left + right) / 2, height - 4, "middle", "evaluations");
  appendText(svg, -(top + bottom) / 2, 12, "middle", `training fitness${isLogarithmic ? " (log scale)" : ""}`,
    {transform: "rotate(-90)"});
  for (const [column, stroke] of [[2, "var(--track)"], [1, "var(--pole-0)"]]) {
    // The repeated first point makes the curve of a single generation visible, as a round cap.
    const points = [data.curve[0], ...data.curve].map(point => `${toX(point[0])},${toY(point[column])}`).join(" ");
    appendElement(svg, "polyline", {
      points, stroke, fill: "none", "stroke-width": data.curve.length > 1 ? 2 : 8,
      "stroke-linecap": "round", "stroke-linejoin": "round",
    });
  }
  selectedPolicies.forEach(({point, shortName}, paneIndex) => {
    if (!point) return;
    const [x, y] = [toX(point[0]), toY(point[1])], fill = getPaneColor(paneIndex);
    appendElement(svg, "circle", {cx: x, cy: y, r: 5, fill});
    if (selectedPolicies.length === 1) return;
    const [offset, anchor] = x > (left + right) / 2 ? [-8, "end"] : [8, "start"];
    appendText(svg, x + offset, y + (paneIndex ? 14 : 0), anchor, shortName, {fill, class: "marker"});
  });

  return x => {
    const distances = data.policies.map(({point}) => (point ? Math.abs(toX(point[0]) - x) : Infinity));
    return distances.indexOf(Math.min(...distances));
  };
}
