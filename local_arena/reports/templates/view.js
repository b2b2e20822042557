// The state of the view, and its response to resizing.

// The user's selections. They are kept in the URL, so that Back and a copied link restore them.
const viewState = new URLSearchParams(location.hash.slice(1));

function saveViewState() {
  if (`${viewState}` !== location.hash.slice(1)) history.replaceState(null, "", `#${viewState}`);
}

// Returns the integer under `key` if it is from 0 to `maxValue`, and otherwise `defaultValue`.
function getViewInteger(key, maxValue, defaultValue) {
  const value = parseInt(viewState.get(key));
  return value >= 0 && value <= maxValue ? value : defaultValue;
}

// Browsers rate-limit `replaceState`, so the URL changes only at the end of a gesture.
for (const eventType of ["click", "pointerup", "pointercancel", "change", "keyup"]) addEventListener(eventType, saveViewState);
onhashchange = () => location.reload();

// A number clipped by a table's edge reads as another number, and a phone shows no scroll bar.
const overflowObserver = new ResizeObserver((entries) => {
  for (const { target: container } of entries) {
    const scrollHint = container.previousElementSibling;
    scrollHint.hidden = container.scrollWidth <= container.clientWidth;
  }
});
for (const container of document.querySelectorAll(".scroll-container")) overflowObserver.observe(container);

const redrawCallbacks = {};  // by chart, so that a chart that is created again replaces its callback
onresize = () => Object.values(redrawCallbacks).forEach((redraw) => redraw());
