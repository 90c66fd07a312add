// Horizontal drags and taps, which a touch must not confuse with a vertical scroll.

const MIN_TOUCH_DRAG_PIXELS = 8;

function isHorizontalDrag(start, event) {
  const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY].map(Math.abs);
  return dx >= MIN_TOUCH_DRAG_PIXELS && dx > 1.5 * dy;
}

/**
 * Calls `handleMove` with the pointer's x within `element` during a drag or at a tap, and then
 * `handleEnd`, wherever the pointer is released. The element needs `touch-action: pan-y`.
 */
function listenToDrags(element, handleMove, handleEnd) {
  let start = null, isDragging = false;
  const reportPosition = event => handleMove(event.clientX - element.getBoundingClientRect().left);
  element.onpointerdown = event => {
    if (!event.isPrimary || event.button) return;
    start = event;
    isDragging = event.pointerType === "mouse";
    element.setPointerCapture(event.pointerId);
    if (isDragging) reportPosition(event);
  };
  element.onpointermove = event => {
    if (event.pointerId !== start?.pointerId) return;
    // A scroll also sends some moves, before the browser cancels the pointer.
    isDragging ||= isHorizontalDrag(start, event);
    if (isDragging) reportPosition(event);
  };
  element.onpointerup = element.onpointercancel = event => {
    if (event.pointerId !== start?.pointerId) return;
    start = null;
    if (isDragging) handleEnd();
  };
  // The browser decides what is a tap: a touch that stops a scroll's momentum is none.
  element.onclick = event => {
    if (isDragging) return;
    reportPosition(event);
    handleEnd();
  };
}

/**
 * Calls `handleValue` with each value of a range input, and `handleEnd` after the last one.
 * Chromium moves the thumb at the start of any touch, so that value waits for a drag or a tap.
 */
function listenToSlider(slider, handleValue, handleEnd) {
  let touch = null, hasChanged = false;
  const acceptValue = value => {
    hasChanged = true;
    handleValue(value);
  };
  const acceptTouch = () => {
    const {pendingValue} = touch;
    touch = null;
    if (pendingValue !== undefined) acceptValue(pendingValue);
  };
  slider.onpointerdown = event => {
    touch = event.pointerType === "touch" ? {start: event, initialValue: slider.value} : null;
  };
  slider.oninput = () => {
    if (!touch) return acceptValue(slider.valueAsNumber);
    touch.pendingValue = slider.valueAsNumber;
    slider.value = touch.initialValue;
  };
  slider.onpointermove = event => {
    if (touch && isHorizontalDrag(touch.start, event)) acceptTouch();
  };
  slider.onchange = () => {
    if (hasChanged) handleEnd();
    hasChanged = false;
  };
  slider.onpointerup = () => {
    if (touch) acceptTouch();
    slider.onchange();
  };
  // A scroll cancels the pointer, so only a touch event marks its end.
  for (const type of ["touchend", "touchcancel"]) slider.addEventListener(type, () => { touch = null; });
}
