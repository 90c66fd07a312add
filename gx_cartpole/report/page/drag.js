// Horizontal drags and taps, which a touch must not confuse with a vertical scroll.
// A gesture gets values through `update`, and then `commit`, or `cancel` if the touch becomes a scroll.

const MIN_TOUCH_DRAG_PIXELS = 8;

function isHorizontalDrag(start, event) {
  const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY].map(Math.abs);
  return dx >= MIN_TOUCH_DRAG_PIXELS && dx > 1.5 * dy;
}

/**
 * Reports drags and taps to `gesture`. `convertX` turns the pointer's x within `element` into a value.
 * The element needs `touch-action: pan-y`.
 */
function listenToDrags(element, gesture, convertX) {
  let start = null, isDragging = false;
  const reportPosition = event => gesture.update(convertX(event.clientX - element.getBoundingClientRect().left));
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
    if (event.type === "pointercancel") gesture.cancel();
    else gesture.commit();
  };
  // The browser decides what is a tap: a touch that stops a scroll's momentum is none.
  element.onclick = event => {
    if (isDragging) return;
    reportPosition(event);
    gesture.commit();
  };
}

/**
 * Reports the values of a range input to `gesture`.
 * Chromium moves the thumb at the start of any touch, so that value waits for a drag or a tap.
 */
function listenToSlider(slider, gesture) {
  let touch = null;
  const holdValue = start => { touch = {start, heldValue: slider.value}; };
  const acceptTouch = () => {
    const {pendingValue} = touch;
    touch = null;
    if (pendingValue !== undefined) gesture.update(pendingValue);
  };
  slider.onpointerdown = event => {
    if (event.pointerType === "touch") holdValue(event);
    else touch = null;
  };
  slider.oninput = () => {
    if (!touch) return gesture.update(slider.valueAsNumber);
    touch.pendingValue = slider.valueAsNumber;
    slider.value = touch.heldValue;
  };
  slider.onpointermove = event => {
    if (touch && isHorizontalDrag(touch.start, event)) acceptTouch();
  };
  slider.onchange = gesture.commit;
  slider.onpointerup = () => {
    if (touch) acceptTouch();
    gesture.commit();
  };
  slider.onpointercancel = event => {
    gesture.cancel();
    if (event.pointerType === "touch") holdValue(event); // The thumb would follow the scrolling finger.
  };
  // A scroll cancels the pointer, so only a touch event marks its end.
  for (const type of ["touchend", "touchcancel"]) slider.addEventListener(type, () => { touch = null; });
}
