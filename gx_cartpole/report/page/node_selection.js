// The value, formula and weights of a node, as text that needs no mouse.

function describeLink({source, target, weight}) {
  return `${source.name} → ${target.name}${weight === null ? "" : `: ${formatNumber(weight)}`}`;
}

/**
 * Lets the menu or a click select a node, whose formula and links are then listed.
 * Returns a function that updates its value. The selection is by name, so it outlasts a generation.
 */
function listenToNodeSelection(section, nodes, links) {
  const menu = section.querySelector(".node-menu"), details = section.querySelector(".node-details");
  const getSelectedNode = () => nodes[menu.selectedIndex - 1];
  const listLinks = node => links.filter(link => link.source === node || link.target === node);
  const highlightLinks = node => {
    const highlighted = listLinks(node);
    section.querySelector("svg").classList.toggle("has-highlight", Boolean(node));
    for (const link of links) link.path.classList.toggle("is-highlighted", highlighted.includes(link));
  };
  const showSelectedValue = () => { details.firstChild.textContent = getSelectedNode()?.tooltip.textContent; };
  const showSelection = () => {
    const selected = getSelectedNode();
    highlightLinks(selected);
    for (const node of nodes) node.shape.classList.toggle("is-selected", node === selected);
    showSelectedValue();
    details.hidden = !selected;
    if (!selected) return;
    const selectedLinks = listLinks(selected)
      .sort((a, b) => a.source.index - b.source.index || a.target.index - b.target.index);
    details.lastChild.replaceChildren();
    appendElement(details.lastChild, "span", {class: "formula"}, `${selected.name} is ${selected.description}.`);
    for (const link of selectedLinks) appendElement(details.lastChild, "span", {}, describeLink(link));
  };
  menu.replaceChildren(new Option("Select a node"), ...nodes.map(node => new Option(node.label)));
  menu.selectedIndex = 1 + nodes.findIndex(node => node.name === menu.dataset.name);
  menu.onchange = () => {
    menu.dataset.name = getSelectedNode()?.name ?? "";
    showSelection();
  };
  for (const node of nodes) {
    node.shape.onpointerenter = () => highlightLinks(node);
    node.shape.onpointerleave = () => highlightLinks(getSelectedNode());
    node.shape.onclick = () => {
      menu.selectedIndex = node === getSelectedNode() ? 0 : node.index + 1;
      menu.onchange();
    };
  }
  showSelection();
  return showSelectedValue;
}
