// The embedded data. Python computes every state, force and activation.

const data = JSON.parse(getElement("data").textContent);

const decodeBase64 = text => Uint8Array.from(atob(text), character => character.charCodeAt(0)).buffer;

/** Names a step, and says if the page has no frame of it for any of `episodes`. */
function formatStep(step, episodes) {
  const isRecorded = episodes.some(episode => episode.framesByStep.has(step));
  return `step ${formatNumber(step)}${isRecorded ? "" : " (omitted)"}`;
}

/** A frame is a recorded step. A long episode has none between its first and its last steps. */
class Episode {
  constructor({values, unwrappedAngles, activations, headCount, lastStep, outcome, network}) {
    Object.assign(this, {lastStep, outcome, network});
    this.values = new Float32Array(decodeBase64(values));
    this.unwrappedAngles = new Map(Object.entries(unwrappedAngles)
      .map(([index, text]) => [Number(index), new Float32Array(decodeBase64(text))]));
    this.activations = new Float16Array(decodeBase64(activations));
    const frameCount = this.values.length / data.quantities.length;
    this.steps = Array.from({length: frameCount},
      (_, frame) => (frame < headCount ? frame : lastStep + 1 - frameCount + frame));
    this.framesByStep = new Map(this.steps.map((step, frame) => [step, frame]));
  }

  /** The last frame for a step after the end, and undefined for a step that is not recorded. */
  findFrame(step) {
    return this.framesByStep.get(Math.min(step, this.lastStep));
  }

  /** In the task's units. NaN for an undefined frame. */
  getValue(frame, quantityIndex) {
    return this.values[frame * data.quantities.length + quantityIndex] ?? NaN;
  }

  /** The same as `getValue`, except that an angle is continuous where the task wraps it. */
  getPlottedValue(frame, quantityIndex) {
    return this.unwrappedAngles.get(quantityIndex)?.[frame] ?? this.getValue(frame, quantityIndex);
  }

  getActivation(frame, nodeIndex) {
    return this.activations[frame * this.network.nodes.length + nodeIndex] ?? NaN;
  }
}
