// The view's state, its controls, and its copy in the URL. Controls only ever mirror the state.

const END_PAUSE_MS = 1500, MAX_FRAME_MS = 250;
// In a notebook's frame, the history belongs to the notebook.
const IS_EMBEDDED = window !== window.top;
const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");

// `policyIndices` has an entry per visible pane, and `index` is into `timeline`. `selectedStep`
// outlasts a generation whose episode lacks that step. An omitted step is midway between two indices.
const view = {policyIndices: [SAVED_INDEX], index: 0, selectedStep: 0, isPlaying: false};
// The steps that any visible episode has a frame for, and what is redrawn at each of them.
let timeline = [0], stepRenderers = [];
let animationId, findPolicyOnCurve, isKeyRepeating = false;

function drawFailureMarks(episodes) {
  getElement("marks").replaceChildren();
  for (const {lastStep} of episodes.filter(episode => episode.outcome.kind === "failure")) {
    const percentage = 100 * timeline.indexOf(lastStep) / (timeline.length - 1);
    appendElement(getElement("marks"), "span", {style: `left: ${percentage}%`}, "✕");
  }
}

/** Redraws everything, at the selected step, or at the last step if all episodes end before it. */
function drawView() {
  const policies = view.policyIndices.map(index => data.policies[index]);
  const episodes = policies.map(policy => new Episode(data.episodes[policy.episode]));
  timeline = [...new Set(episodes.flatMap(episode => episode.steps))].sort((a, b) => a - b);
  getElement("player").classList.toggle("is-comparing", episodes.length > 1);
  getElement("compare").setAttribute("aria-pressed", episodes.length > 1);
  getElement("time").max = timeline.length - 1;
  // The layout is final before any drawing measures its width.
  panes.forEach(({root, network}, paneIndex) => {
    root.hidden = !episodes[paneIndex];
    network.hidden = !episodes[paneIndex]?.network;
  });
  stepRenderers = [
    drawPlots(policies, episodes, timeline, seekGesture),
    ...episodes.map((episode, paneIndex) => drawPane(panes[paneIndex], view.policyIndices[paneIndex], episode)),
  ];
  drawFailureMarks(episodes);
  if (data.curve.length) findPolicyOnCurve = drawCurve(policies);
  showSelectedStep();
}

function selectIndex(index) {
  view.selectedStep = timeline[clamp(Math.floor(index), 0, timeline.length - 1)];
  showSelectedStep();
}

function showSelectedStep() {
  const step = Math.min(view.selectedStep, timeline.at(-1)), seconds = formatNumber(step * data.stepSeconds, 6);
  const index = timeline.findIndex(other => other >= step);
  view.index = timeline[index] === step ? index : index - 0.5;
  const text = `Step ${formatNumber(step)} of ${formatNumber(timeline.at(-1))}, ${seconds} s`;
  getElement("clock").textContent = text;
  getElement("time").value = view.index;
  getElement("time").setAttribute("aria-valuetext", text);
  for (const renderStep of stepRenderers) renderStep(step, view.index);
}

function setPlaying(isPlaying) {
  view.isPlaying = isPlaying;
  getElement("play").textContent = isPlaying ? "Pause" : "Play";
  cancelAnimationFrame(animationId);
  let previousTime, pendingMs = 0;
  const advancePlayback = time => {
    const isAtEnd = view.index === timeline.length - 1, stepMs = 1000 * data.stepSeconds || 20;
    // A hidden tab gets no frames, and continues from where it was.
    pendingMs += Math.min(time - (previousTime ?? time), MAX_FRAME_MS) * (isAtEnd ? 1 : getElement("speed").value);
    previousTime = time;
    if (pendingMs >= (isAtEnd ? END_PAUSE_MS : stepMs)) {
      selectIndex(isAtEnd ? 0 : view.index + Math.floor(pendingMs / stepMs));
      pendingMs = isAtEnd ? 0 : pendingMs % stepMs;
    }
    animationId = requestAnimationFrame(advancePlayback);
  };
  if (isPlaying) animationId = requestAnimationFrame(advancePlayback);
}

function togglePlayback() {
  if (!view.isPlaying && view.index === timeline.length - 1) selectIndex(0);
  setPlaying(!view.isPlaying);
  saveLocation(false);
}

function seekToIndex(index, shouldSave = true) {
  setPlaying(false);
  selectIndex(index);
  if (shouldSave) saveLocation(false);
}

function moveStep(offset) {
  seekToIndex((offset < 0 ? Math.ceil(view.index) : view.index) + offset);
}

function restoreView({policyIndices, selectedStep, isPlaying}) {
  Object.assign(view, {policyIndices, selectedStep});
  drawView();
  setPlaying(isPlaying);
}

/** Returns a gesture for drag.js, which previews each value and changes the URL only at its end. */
function createGesture(applyValue, isNewEntry) {
  let initialView = null;
  return {
    update(value) {
      initialView ??= {...view};
      applyValue(value);
    },
    commit() {
      if (initialView) saveLocation(isNewEntry && !isKeyRepeating);
      initialView = null;
    },
    cancel() {
      if (initialView) restoreView(initialView);
      initialView = null;
    },
  };
}

/** A paused view keeps its step, so that generations can be compared at one instant. */
function selectPolicies(policyIndices) {
  view.policyIndices = policyIndices;
  if (view.isPlaying) view.selectedStep = 0;
  drawView();
}

function navigateToPolicies(policyIndices) {
  selectPolicies(policyIndices);
  saveLocation(!isKeyRepeating);
}

function moveGeneration(paneIndex, offset) {
  const index = clamp(view.policyIndices[paneIndex] + offset, 0, SAVED_INDEX);
  if (index !== view.policyIndices[paneIndex]) navigateToPolicies(view.policyIndices.with(paneIndex, index));
}

function saveLocation(isNewEntry) {
  const [generation, compare] = view.policyIndices.map(index => data.policies[index].key);
  const parameters = {generation, ...(compare && {compare}), ...(!view.isPlaying && {step: view.selectedStep})};
  const hash = `#${new URLSearchParams(parameters)}`;
  if (IS_EMBEDDED || hash === location.hash) return;
  try {
    history[isNewEntry ? "pushState" : "replaceState"](null, "", hash);
  } catch (error) {
    // Browsers limit the rate of history updates. The view works without them.
    if (error.name !== "SecurityError") throw error;
  }
}

/** The index of the policy with this key, or of the first later generation on the page; else −1. */
function findPolicyIndex(key) {
  return data.policies.findIndex(policy => policy.key === key || (key && Number(policy.key) >= Number(key)));
}

/** A URL with a step opens paused at that step. The URL is corrected if the page lacks its view. */
function loadLocation() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const [first, second] = ["generation", "compare"].map(name => findPolicyIndex(parameters.get(name)));
  restoreView({
    policyIndices: [first < 0 ? SAVED_INDEX : first, ...(second < 0 ? [] : [second])],
    selectedStep: Math.max(Math.floor(parameters.get("step")) || 0, 0),
    isPlaying: !parameters.has("step") && !reducedMotion.matches,
  });
  if (location.hash) saveLocation(false);
}

/** Space and the horizontal arrows work wherever the focus is. Enter presses a focused button. */
function handleKey(event) {
  isKeyRepeating = event.repeat;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const offset = {ArrowLeft: -1, ArrowRight: 1}[event.key] * (event.shiftKey ? 10 : 1);
  const paneIndex = panes.findIndex(pane => pane.slider === event.target);
  if (offset && paneIndex >= 0) moveGeneration(paneIndex, offset);
  else if (offset) moveStep(offset);
  else if (event.key === " ") {
    if (!event.repeat) togglePlayback();
  } else return;
  event.preventDefault();
}

const panes = [0, 1].map(createPane), seekGesture = createGesture(index => seekToIndex(index, false), false);
getElement("player").classList.toggle("has-scene", Boolean(data.scene));
getElement("player").classList.toggle("has-network", Boolean(data.episodes[0].network));
getElement("player").classList.toggle("has-curve", data.curve.length > 0);
getElement("learning").hidden = getElement("compare").hidden = !data.curve.length;
getElement("score-note").hidden = !data.hasScore;

panes.forEach(({root, slider}, paneIndex) => {
  listenToSlider(slider, createGesture(index => selectPolicies(view.policyIndices.with(paneIndex, index)), true));
  root.querySelector(".earlier").onclick = () => moveGeneration(paneIndex, -1);
  root.querySelector(".later").onclick = () => moveGeneration(paneIndex, 1);
  root.querySelector(".saved").onclick = () => moveGeneration(paneIndex, SAVED_INDEX);
});
listenToDrags(getElement("curve"), createGesture(index => {
  if (index !== view.policyIndices.at(-1)) selectPolicies(view.policyIndices.with(-1, index));
}, true), x => findPolicyOnCurve(x));
getElement("play").onclick = togglePlayback;
getElement("restart").onclick = () => (view.isPlaying ? selectIndex(0) : seekToIndex(0));
getElement("previous").onclick = () => moveStep(-1);
getElement("next").onclick = () => moveStep(1);
getElement("end").onclick = () => seekToIndex(timeline.length - 1);
listenToSlider(getElement("time"), seekGesture);
getElement("compare").onclick = () => {
  const [first] = view.policyIndices;
  navigateToPolicies(view.policyIndices.length > 1 ? [first] : [first, first === SAVED_INDEX ? 0 : SAVED_INDEX]);
};
reducedMotion.onchange = () => { if (reducedMotion.matches) setPlaying(false); };
addEventListener("keydown", handleKey);
addEventListener("keyup", () => { isKeyRepeating = false; });
addEventListener("popstate", loadLocation);
loadLocation();

let drawnWidth = document.body.clientWidth;
new ResizeObserver(() => requestAnimationFrame(() => {
  if (drawnWidth !== document.body.clientWidth) drawView();
  drawnWidth = document.body.clientWidth;
  if (window.frameElement) frameElement.style.height = `${Math.ceil(document.body.offsetHeight) + 1}px`;
})).observe(document.body);
