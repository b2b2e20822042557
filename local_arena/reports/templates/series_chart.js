// An interactive line chart. Its legend shows each series' value at a cursor, and a legend button
// isolates its series.

// Draws a labelled vertical line at `x`.
function drawAnnotation(chart, { x, text }) {
  chart.drawVerticalLine(x);
  const isInRightHalf = chart.toPixelX(x) > chart.width / 2;
  const pixelX = chart.toPixelX(x) + (isInRightHalf ? -5 : 5), pixelY = chart.bottom - 9;
  Object.assign(chart.context, { fillStyle: TEXT_COLOUR, strokeStyle: "white", lineWidth: 4 });
  chart.context.textAlign = isInRightHalf ? "right" : "left";
  chart.context.strokeText(text, pixelX, pixelY);  // a white outline keeps it legible over the lines
  chart.context.fillText(text, pixelX, pixelY);
}

// Creates the chart on canvas `id`. `allSeries` are as for `drawLineChart`, each with a `name`, and
// a series' `bounds` show only while it is isolated. `formatX` and `formatValue` write the readout.
function createSeriesChart(id, xValues, allSeries, { formatX, formatValue = formatSigned, annotation = null }) {
  const canvas = getElement(id);
  const buttons = allSeries.map((series) => createLegendEntry(series, "button"));
  const hasValue = (index) => allSeries.some(({ values }) => values[index] != null);
  let cursorIndex = Math.max(xValues.findLastIndex((_, index) => hasValue(index)), 0);
  let chart;

  function formatReadout(isolatedSeries) {
    const position = formatX(xValues[cursorIndex]);
    if (!isolatedSeries) return position;
    const { name, values, bounds } = isolatedSeries;
    if (values[cursorIndex] == null) return `${position}, ${name}: no figure`;
    const interval = bounds?.[cursorIndex] ? ` (${bounds[cursorIndex].map(formatValue).join(", ")})` : "";
    return `${position}, ${name}: ${formatValue(values[cursorIndex])}${interval}`;
  }

  function drawChart() {
    const isolatedSeries = allSeries.length === 1 ? allSeries[0] : allSeries.find(({ name }) => name === viewState.get(id));
    const visibleSeries = isolatedSeries ? [isolatedSeries] : allSeries.map(({ bounds, ...series }) => series);
    chart = drawLineChart(canvas, xValues, visibleSeries, { shouldIncludeZero: !isolatedSeries });
    chart.drawVerticalLine(xValues[cursorIndex], PALE_COLOUR);
    if (annotation) drawAnnotation(chart, annotation);
    for (const { values, colour } of visibleSeries) {
      if (values[cursorIndex] != null) chart.drawDot(xValues[cursorIndex], values[cursorIndex], colour);
    }
    buttons.forEach((button, index) => {
      const value = allSeries[index].values[cursorIndex];
      button.ariaPressed = allSeries[index] === isolatedSeries;
      button.lastChild.textContent = value == null ? "–" : formatValue(value);
    });
    getElement(`${id}-readout`).textContent = formatReadout(isolatedSeries);
  }

  function moveCursor(index) {
    cursorIndex = clamp(index, 0, xValues.length - 1);
    drawChart();
  }

  function moveCursorToPointer(event) {
    const pointerX = chart.getDataPoint(event).x;
    const distances = xValues.map((x) => Math.abs(x - pointerX));
    moveCursor(distances.indexOf(Math.min(...distances)));
  }

  function createCheckpoint() {
    const savedIndex = cursorIndex;
    return () => moveCursor(savedIndex);
  }

  // Every value gets the width of the longest, so that the legend's height never changes.
  const valueLengths = allSeries.flatMap(({ values }) => values.map((value) => value == null ? 1 : formatValue(value).length));
  const maxValueLength = Math.max(...valueLengths);
  buttons.forEach((button, index) => {
    const { name } = allSeries[index];
    button.append(document.createElement("b"));
    button.lastChild.style.width = `${maxValueLength + 0.5}ch`;
    button.onclick = () => {
      if (viewState.get(id) === name) viewState.delete(id);
      else viewState.set(id, name);
      drawChart();
    };
  });
  canvas.previousElementSibling.replaceChildren(...buttons);
  bindPointer(canvas, moveCursorToPointer, createCheckpoint);
  canvas.onmousemove = (event) => { if (!event.buttons) moveCursorToPointer(event); };
  bindKeys(canvas, {
    ArrowLeft: (stepSize) => moveCursor(cursorIndex - stepSize),
    ArrowRight: (stepSize) => moveCursor(cursorIndex + stepSize),
  });
  redrawCallbacks[id] = drawChart;
  drawChart();
}

// Creates a series chart of mean leads, whose values are evenly spaced over `roundCount` rounds.
function createLeadChart(id, roundCount, allSeries) {
  const pointCount = allSeries[0]?.values.length ?? 2;
  const rounds = Array.from({ length: pointCount }, (_, index) => Math.floor(index * roundCount / (pointCount - 1)));
  createSeriesChart(id, rounds, allSeries, { formatX: (round) => `After ${formatCount(round, "round")}` });
}
