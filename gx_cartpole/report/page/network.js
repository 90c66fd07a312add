// A network's diagram, coloured by its activations.

const MIN_ROW_HEIGHT = 16, MAX_LABEL_LENGTH = 18;

function placeNodes(nodes, width, height) {
  const columns = Map.groupBy(nodes, node => node.column), lastColumn = columns.size - 1;
  const labelLength = Math.max(...columns.get(0).map(node => node.label.length));
  const left = 68 + 7 * labelLength, right = width - 58;
  for (const [column, members] of columns) {
    const spacing = height / members.length;
    members.forEach((node, row) => Object.assign(node, {
      x: left + (right - left) * column / (lastColumn || 1),
      y: spacing * (row + 0.5),
      radius: Math.max(2, Math.min(column ? 13 : 8, spacing / 2 - 2, (right - left) / columns.size / 2)),
    }));
  }
  return columns;
}

/** Gives a link that skips columns a point of its own between the nodes of each of them. */
function routeLinks(links, columns, height) {
  for (const link of links) link.points = [link.source];
  for (let column = 1; column < columns.size - 1; column++) {
    const members = columns.get(column), {x} = members[0];
    const getStraightY = ({source, target}) =>
      source.y + (target.y - source.y) * (x - source.x) / (target.x - source.x);
    const crossing = links.filter(link => link.source.column < column && column < link.target.column)
      .sort((a, b) => getStraightY(a) - getStraightY(b));
    const byGap = Map.groupBy(crossing, link => members.filter(node => node.y < getStraightY(link)).length);
    for (const [gap, group] of byGap) {
      const top = gap ? members[gap - 1].y + members[gap - 1].radius : 0;
      const bottom = gap < members.length ? members[gap].y - members[gap].radius : height;
      const spacing = (bottom - top) / (group.length + 1);
      group.forEach((link, index) => link.points.push({x, y: top + spacing * (index + 1)}));
    }
  }
  for (const link of links) link.points.push(link.target);
}

function formatLinkPath(points) {
  return points.map(({x, y}, index) => {
    if (!index) return `M${x},${y}`;
    const previous = points[index - 1], handle = (x - previous.x) / 4;
    // Horizontal tangents at the inner points only, so that links fan out from their nodes.
    const first = previous.x + (index > 1 ? handle : 0), second = x - (index < points.length - 1 ? handle : 0);
    return `C${first},${previous.y} ${second},${y} ${x},${y}`;
  }).join("");
}

function drawNode(svg, node) {
  const {x, y, radius, kind} = node;
  node.shape = kind === "recurrent"
    ? appendElement(svg, "rect", {x: x - radius, y: y - radius, width: 2 * radius, height: 2 * radius})
    : appendElement(svg, "circle", {cx: x, cy: y, r: radius});
  node.shape.setAttribute("class", `node ${kind}${node.isNew ? " is-new" : ""}`);
  node.tooltip = appendElement(node.shape, "title");
  const labelStyle = {class: `node-label ${kind}`};
  if (!node.column && kind !== "output") {
    appendText(svg, x - radius - 53, y + 4, "end", node.label, labelStyle);
    node.readout = appendText(svg, x - radius - 4, y + 4, "end", "", {class: "tick"});
  } else if (radius >= 9) {
    appendText(svg, x, y + 3.5, "middle", node.label, {...labelStyle, "font-size": node.label.length > 3 ? 8.5 : 10});
  }
  if (kind === "output") node.readout = appendText(svg, x + radius + 4, y + 4, "start", "", {class: "tick output"});
}

/** Draws the diagram, and returns a function that shows a step's activations in it. */
function drawNetwork(section, episode, newNames) {
  const svg = section.querySelector("svg");
  const nodes = episode.network.nodes.map(([kind, column, name, description], index) => ({
    kind, column, name, description, index, isNew: kind === "hidden" && newNames.includes(name),
    label: name.length > MAX_LABEL_LENGTH ? `${name.slice(0, 8)}…${name.slice(9 - MAX_LABEL_LENGTH)}` : name,
  }));
  const links = episode.network.links.map(([a, b, weight]) => ({source: nodes[a], target: nodes[b], weight}));
  const rowCount = Math.max(...Map.groupBy(nodes, node => node.column).values().map(x => x.length));
  const height = Math.max(248, rowCount * MIN_ROW_HEIGHT), width = resetSvg(svg, height);
  routeLinks(links, placeNodes(nodes, width, height), height);
  const maxWeight = Math.max(...links.map(link => Math.abs(link.weight)));
  for (const link of links.toReversed()) {
    const {weight} = link;
    const style = weight === null ? {"stroke-width": 1.2, stroke: "var(--text)"} : {
      "stroke-width": 0.4 + 3 * (Math.abs(weight) / maxWeight),
      stroke: weight > 0 ? "var(--positive)" : "var(--negative)",
    };
    link.path = appendElement(svg, "path", {class: "link", d: formatLinkPath(link.points), ...style});
    appendElement(link.path, "title", {}, describeLink(link));
  }
  for (const node of nodes) drawNode(svg, node);
  const newLabels = nodes.filter(node => node.isNew).map(node => node.label);
  section.querySelector(".new-nodes").hidden = !newLabels.length;
  section.querySelector(".new-nodes span").textContent = `New: ${newLabels.join(", ")}, in no earlier generation on this page.`;
  section.querySelector(".recurrence").hidden = !nodes.some(node => node.name.includes("[t−"));
  section.querySelector(".description").textContent = episode.network.note;
  const showSelectedValue = listenToNodeSelection(section, nodes, links);

  return step => {
    for (const node of nodes) {
      const value = episode.getActivation(episode.framesByStep.get(step), node.index);
      // The square root keeps the small activations of a balanced pole visible.
      const percentage = 70 * Math.sqrt(Math.min(Math.abs(value) || 0, 1));
      const color = value < 0 ? "var(--negative)" : "var(--positive)";
      node.shape.style.fill = `color-mix(in srgb, ${color} ${percentage}%, var(--paper))`;
      node.tooltip.textContent = `${node.name} = ${formatNumber(value, 3)}`;
      if (node.readout) {
        node.readout.textContent = Math.abs(value) < 10 ? value.toFixed(3).replace("-", "−") : formatNumber(value, 3);
      }
    }
    showSelectedValue();
  };
}
