// Pointer and keyboard input on charts and sliders.

const SHIFT_STEP_SIZE = 25;
const MIN_TOUCH_DRAG_DISTANCE = 10;  // pixels
let cancelLatestGesture = null;

// Calls `onSelect` with the event of a click or a tap on `canvas`, and throughout a drag that starts on it.
//
// A finger drags only sideways, and the start of a scroll or a pinch can look like that. So each
// drag first calls `createCheckpoint`, which must return a function that undoes later selections.
function bindPointer(canvas, onSelect, createCheckpoint) {
  let downEvent = null;  // of the pointer that is held on `canvas`
  let restoreCheckpoint = null;  // set from the start of a drag until the next press

  function handleSelection(event) {
    canvas.focus({ preventScroll: true });
    onSelect(event);
  }

  function isDrag(event) {
    const distanceX = Math.abs(event.screenX - downEvent.screenX);
    const distanceY = Math.abs(event.screenY - downEvent.screenY);
    return event.pointerType === "mouse" || distanceX > Math.max(distanceY, MIN_TOUCH_DRAG_DISTANCE);
  }

  function cancelGesture() {
    if (downEvent) restoreCheckpoint?.();
    downEvent = null;
  }

  canvas.onpointerdown = (event) => {
    if (!event.isPrimary || event.button !== 0 || event.ctrlKey) return;  // Ctrl-click is a right click on macOS
    downEvent = event;
    restoreCheckpoint = null;
    cancelLatestGesture = cancelGesture;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (event.pointerId !== downEvent?.pointerId || event.buttons !== 1) return;
    if (!restoreCheckpoint && isDrag(event)) restoreCheckpoint = createCheckpoint();
    if (restoreCheckpoint) handleSelection(event);
  };
  canvas.onpointerup = () => { downEvent = null; };
  // The browser sends no click for a scroll, a pinch, a long press or a text selection.
  canvas.onclick = (event) => {
    if (!restoreCheckpoint && !event.ctrlKey) handleSelection(event);
  };
  canvas.onpointercancel = cancelGesture;
}

// Calls `onSelect` with the value of the range input `slider` when it changes. The slider jumps to a
// finger at once, so a touch that becomes a scroll or a pinch is undone, as in `bindPointer`.
function bindSlider(slider, onSelect, createCheckpoint) {
  let restoreCheckpoint = null;  // set while a pointer is held on `slider`

  function cancelGesture() {
    restoreCheckpoint?.();
    restoreCheckpoint = null;
  }

  slider.oninput = () => onSelect(slider.valueAsNumber);
  slider.onpointerdown = (event) => {
    if (!event.isPrimary) return;
    restoreCheckpoint = createCheckpoint();
    cancelLatestGesture = cancelGesture;
  };
  slider.onpointerup = () => { restoreCheckpoint = null; };
  slider.onpointercancel = cancelGesture;
}

// The second finger of a pinch can land anywhere on the page.
addEventListener("pointerdown", (event) => { if (!event.isPrimary) cancelLatestGesture?.(); });

// On a zoomed page, a sideways swipe on a chart must pan the page: see style.css.
visualViewport.onresize = () => document.body.classList.toggle("is-zoomed", visualViewport.scale > 1.05);

// While `element` has the focus, calls `handlers[event.key]` with a step size, which Shift enlarges.
function bindKeys(element, handlers) {
  element.onkeydown = (event) => {
    if (!handlers[event.key] || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    handlers[event.key](event.shiftKey ? SHIFT_STEP_SIZE : 1);
  };
}

// Returns the one of `candidates` with the least `getDistance`, or undefined if none is within `maxDistance`.
function findNearest(candidates, getDistance, maxDistance) {
  const nearbyCandidates = candidates.filter((candidate) => getDistance(candidate) <= maxDistance);
  return nearbyCandidates.sort((a, b) => getDistance(a) - getDistance(b))[0];
}
