// Canvas charts and their legends.

const TEXT_COLOUR = "#1d2433";
const MUTED_COLOUR = "#667085";
const PALE_COLOUR = "#c9d0db";
const GRID_COLOUR = "#eef1f5";
const PALETTE = [
  "#1f6fd0", "#c2560a", "#1a9163", "#c2338a", "#7a55d1", "#a08400",
  "#12b5cb", "#7a1420", "#84c318", "#f58fb8", "#16297a", "#f5a900",
];

const getElement = (id) => document.getElementById(id);
const clamp = (value, min, max) => Math.max(min, Math.min(max, value));

// Returns the colour and dash pattern of line `index`. Each pass through PALETTE has a longer dash.
function getLineStyle(index) {
  const cycle = Math.floor(index / PALETTE.length);
  return { colour: PALETTE[index % PALETTE.length], dash: cycle ? [4 * cycle ** 2, 4] : [] };
}

// Returns about `tickCount` round values from `min` to `max`.
function computeTicks(min, max, tickCount) {
  const minStep = (max - min) / tickCount;
  const magnitude = 10 ** Math.floor(Math.log10(minStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minStep);
  const ticks = [];
  for (let index = Math.ceil(min / step); index * step <= max * (1 + 1e-9); index++) {
    ticks.push(+(index * step).toPrecision(9) + 0);  // adding 0 turns -0 into 0
  }
  return ticks;
}

// One frame of a chart. The constructor clears `canvas` and draws the axes for the two ranges.
// Coordinates are in data units, unless their names say pixels.
class Chart {
  constructor(canvas, [minX, maxX], [minY, maxY], options = {}) {
    const { formatYTick = String, hasXTicks = true, hasYTicks = true, topMargin = 8, bottomMargin = 20 } = options;
    this.width = canvas.clientWidth;
    this.height = canvas.clientHeight;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = this.height * devicePixelRatio;
    this.context = canvas.getContext("2d");
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = "11px system-ui, sans-serif";
    this.context.textBaseline = "middle";
    this.minX = minX;
    this.maxX = maxX > minX ? maxX : minX + 1;
    this.minY = minY;
    this.maxY = maxY > minY ? maxY : minY + 1;
    // The edges of the plot area, in pixels.
    this.left = hasYTicks ? 44 : 10;
    this.right = this.width - 16;
    this.top = topMargin;
    this.bottom = this.height - bottomMargin;
    if (hasYTicks) this.#drawYAxis(formatYTick);
    if (hasXTicks) this.#drawXAxis();
  }

  #drawYAxis(formatTick) {
    const { context, left, right } = this;
    context.textAlign = "right";
    for (const y of computeTicks(this.minY, this.maxY, this.height / 36)) {
      context.fillStyle = y === 0 ? PALE_COLOUR : GRID_COLOUR;
      context.fillRect(left, this.toPixelY(y), right - left, 1);
      context.fillStyle = MUTED_COLOUR;
      context.fillText(formatTick(y), left - 5, this.toPixelY(y));
    }
  }

  #drawXAxis() {
    Object.assign(this.context, { fillStyle: MUTED_COLOUR, textAlign: "center" });
    for (const x of computeTicks(this.minX, this.maxX, Math.max(this.width / 90, 2))) {
      if (Number.isInteger(x)) this.context.fillText(formatInteger(x), this.toPixelX(x), this.bottom + 12);
    }
  }

  toPixelX(x) {
    return this.left + (this.right - this.left) * (x - this.minX) / (this.maxX - this.minX);
  }

  toPixelY(y) {
    return this.bottom - (this.bottom - this.top) * (y - this.minY) / (this.maxY - this.minY);
  }

  // Returns the {x, y} under the pointer `event`.
  getDataPoint(event) {
    return {
      x: this.minX + (this.maxX - this.minX) * (event.offsetX - this.left) / (this.right - this.left),
      y: this.minY + (this.maxY - this.minY) * (this.bottom - event.offsetY) / (this.bottom - this.top),
    };
  }

  // A null or undefined in `yValues` leaves a gap.
  drawLine(xValues, yValues, colour, lineWidth = 1.8, dash = []) {
    const { context } = this;
    context.setLineDash(dash);
    context.beginPath();
    xValues.forEach((x, index) => {
      if (yValues[index] == null) return;
      const pixelX = this.toPixelX(x), pixelY = this.toPixelY(yValues[index]);
      if (yValues[index - 1] == null) context.moveTo(pixelX - 0.5, pixelY);
      context.lineTo(pixelX, pixelY);
    });
    Object.assign(context, { strokeStyle: colour, lineWidth, lineJoin: "round", lineCap: "round" });
    context.stroke();
  }

  drawVerticalLine(x, colour = TEXT_COLOUR) {
    this.drawLine([x, x], [this.minY, this.maxY], colour, 1);
  }

  drawDot(x, y, colour, pixelRadius = 3.5) {
    this.context.beginPath();
    this.context.arc(this.toPixelX(x), this.toPixelY(y), pixelRadius, 0, 2 * Math.PI);
    this.context.fillStyle = colour;
    this.context.fill();
  }

  drawRectangle(leftX, rightX, bottomY, topY, colour, minPixelSize = 1) {
    const pixelX = this.toPixelX(leftX), pixelY = this.toPixelY(topY);
    const pixelWidth = Math.max(this.toPixelX(rightX) - pixelX, minPixelSize);
    const pixelHeight = Math.max(this.toPixelY(bottomY) - pixelY, minPixelSize);
    this.context.fillStyle = colour;
    this.context.fillRect(pixelX, pixelY, pixelWidth, pixelHeight);
  }

  // Returns the width of `text`, in pixels.
  measureText(text) {
    return this.context.measureText(text).width;
  }

  drawCentredText(text, pixelX, pixelY, colour) {
    Object.assign(this.context, { fillStyle: colour, textAlign: "center" });
    this.context.fillText(text, pixelX, pixelY);
  }
}

// Returns a `tagName` element with the series' colour swatch and name.
function createLegendEntry({ name, colour, dash = [] }, tagName = "span") {
  const swatch = document.createElement("i");
  swatch.style.background = colour;
  if (dash.length) {
    const [dashLength, gapLength] = dash;
    swatch.style.background = `repeating-linear-gradient(90deg, ${colour} 0 ${dashLength}px, white 0 ${dashLength + gapLength / 2}px)`;
    swatch.className = "dashed";
  }
  const label = document.createElement("bdi");
  label.textContent = name;
  const entry = document.createElement(tagName);
  entry.append(swatch, label);
  return entry;
}

// Replaces the legend above `canvas` with `entries`, each of which has a `name` and a `colour`.
function setLegend(canvas, entries) {
  canvas.previousElementSibling.replaceChildren(...entries.map((entry) => createLegendEntry(entry)));
}

// Draws `allSeries` against `xValues` on axes that fit them, and returns the Chart.
// A series has `values` and a `colour`, and may have a `dash` and a [low, high] in `bounds` for each x.
function drawLineChart(canvas, xValues, allSeries, { shouldIncludeZero = true, ...options } = {}) {
  const yValues = allSeries.flatMap(({ values, bounds = [] }) => [values, bounds].flat(2)).filter((y) => y != null);
  if (shouldIncludeZero || !yValues.length) yValues.push(0);
  const minY = yValues.reduce((min, y) => Math.min(min, y));
  const maxY = yValues.reduce((max, y) => Math.max(max, y));
  const chart = new Chart(canvas, [xValues[0], xValues.at(-1)], [minY, maxY], options);
  for (const { values, bounds = [], colour, dash } of allSeries) {
    chart.context.globalAlpha = 0.35;
    bounds.forEach((interval, index) => {
      if (interval) chart.drawLine([xValues[index], xValues[index]], interval, colour, 3);
    });
    chart.context.globalAlpha = 1;
    chart.drawLine(xValues, values, colour, undefined, dash);
  }
  return chart;
}
