// A pane shows one policy: its generation controls, caption, scene, outcome and network.

const SAVED_INDEX = data.policies.length - 1;

/** Adds an empty pane to the page, and returns its elements. */
function createPane(paneIndex) {
  const [root, network] = document.importNode(getElement("pane-template").content, true).children;
  const slider = root.querySelector(".generation");
  root.id = `pane-${paneIndex}`;
  network.id = `network-${paneIndex}`;
  root.style.setProperty("--color", getPaneColor(paneIndex));
  root.querySelector(".caption").hidden = !data.policies[0].caption;
  root.querySelector(".selector").hidden = !SAVED_INDEX;
  if (data.scene) root.querySelector(".scene").setAttribute("aria-label", data.scene.label);
  else root.querySelector(".scene").remove();
  setAttributes(slider, {max: SAVED_INDEX, "aria-label": paneIndex ? "Generation to compare" : "Generation"});
  getElement("transport").before(root);
  getElement("plots").before(network);
  return {root, network, slider};
}

/** Draws a policy in a pane, and returns a function that shows a step of its episode. */
function drawPane({root, network, slider}, policyIndex, episode) {
  const {key, name, caption, newNodes = []} = data.policies[policyIndex], scene = root.querySelector(".scene");
  slider.value = policyIndex;
  slider.setAttribute("aria-valuetext", name);
  // A `disabled` button would lose the keyboard's focus.
  root.querySelector(".earlier").setAttribute("aria-disabled", policyIndex === 0);
  root.querySelector(".later").setAttribute("aria-disabled", policyIndex === SAVED_INDEX);
  root.querySelector(".key").textContent = `: ${key}`;
  root.querySelector(".name").textContent = name;
  root.querySelector(".caption .note").textContent = `: ${caption}.`;
  root.querySelector(".outcome").textContent = episode.outcome.text;
  root.querySelector(".outcome").className = `outcome ${episode.outcome.kind}`;
  const showActivations = episode.network && drawNetwork(network, episode, newNodes);
  network.querySelector("h2").textContent = SAVED_INDEX ? `Network: ${name.toLowerCase()}` : "Network";
  const stepText = network.querySelector(".step");

  return step => {
    if (scene) drawScene(scene, episode, step);
    showActivations?.(step);
    stepText.textContent = step > episode.lastStep
      ? `ended at step ${formatNumber(episode.lastStep)}` : formatStep(step, [episode]);
  };
}
