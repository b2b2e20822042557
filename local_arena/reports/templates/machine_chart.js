// The bar chart of every machine's true and estimated chance.

const SEATS = [0, 1];
const SELECTION_COLOUR = "#fdf0b8";
const BEST_COLOUR = PALETTE[2];
const BEST_BAR_COLOUR = "#71b09f";
const AGENT_COLOUR = PALETTE[4];
const MAX_PLOTTED_CHANCE = 1.12;  // leaves room for a label above a bar of 100%
const LABEL_HEIGHT = 14;  // pixels
const LABEL_GAP = 4;  // pixels

// A label is {machine, text, colour, x, y, width}, in pixels. It is centred on the bar of `machine`
// as far as the plot area allows, so it never covers the y axis.
function createLabel(game, chart, machine, text, y, colour) {
  const width = chart.measureText(text);
  const barCentre = chart.toPixelX(game.ranksByMachine[machine] + 0.5);
  const minX = y > chart.bottom + LABEL_HEIGHT ? 0 : chart.left;  // the y axis ends above the last row
  return { machine, text, colour, y, width, x: clamp(barCentre, minX + width / 2, chart.width - width / 2) };
}

// Returns how many pixels two labels in one row must move apart. It is negative if they are clear.
function getOverlap(first, second) {
  return (first.width + second.width) / 2 + LABEL_GAP - Math.abs(first.x - second.x);
}

// Returns `labels`, at most two in one row, moved apart within the plot area if they overlap.
function separateLabels(chart, labels) {
  const [leftLabel, rightLabel] = labels.toSorted((a, b) => a.x - b.x);
  const overlap = rightLabel ? getOverlap(leftLabel, rightLabel) : 0;
  if (overlap <= 0) return labels;
  const distance = rightLabel.x - leftLabel.x + overlap;
  const maxX = chart.width - rightLabel.width / 2 - distance;
  const leftX = clamp(leftLabel.x - overlap / 2, chart.left + leftLabel.width / 2, maxX);
  return [{ ...leftLabel, x: leftX }, { ...rightLabel, x: leftX + distance }];
}

// Returns the two rows below the bars: a marker for each pull in `round`, then the machine numbers.
// A pulled machine always has its number. The other numbers are evenly spaced, where they fit.
function createAxisLabels(game, chart, round) {
  const markerY = chart.bottom + 8, numberY = markerY + LABEL_HEIGHT;
  const pulls = SEATS
    .map((seat) => ({ machine: game.getPull(seat, round - 1).machine, colour: PALETTE[seat] }))
    .filter(({ machine }) => machine >= 0)
    .sort((a, b) => game.ranksByMachine[a.machine] - game.ranksByMachine[b.machine]);
  const createPullLabels = (getText, y) => separateLabels(
    chart, pulls.map(({ machine, colour }) => createLabel(game, chart, machine, getText(machine), y, colour)),
  );
  const markers = createPullLabels(() => "▲", markerY);
  const pulledNumbers = createPullLabels(String, numberY);
  const barWidth = chart.toPixelX(1) - chart.toPixelX(0);
  const stride = Math.ceil((chart.measureText(game.machineCount - 1) + LABEL_GAP) / barWidth);
  const otherNumbers = game.machinesByRank
    .filter((_, rank) => rank % stride === 0)
    .map((machine) => createLabel(game, chart, machine, String(machine), numberY, MUTED_COLOUR))
    .filter((label) => pulledNumbers.every((pulledNumber) => getOverlap(label, pulledNumber) <= 0));
  return [...markers, ...pulledNumbers, ...otherNumbers];
}

// Draws the chart for `selection`, and returns it with its `labels`.
function drawMachineChart(game, selection, chances, snapshot) {
  const canvas = getElement("machines");
  const chart = new Chart(canvas, [0, game.machineCount], [0, MAX_PLOTTED_CHANCE], {
    formatYTick: formatPercent, hasXTicks: false, topMargin: LABEL_HEIGHT + 4, bottomMargin: 2 * LABEL_HEIGHT + 2,
  });
  const selectedRank = game.ranksByMachine[selection.machine];
  const bestMachine = chances.indexOf(Math.max(...chances)), bestRank = game.ranksByMachine[bestMachine];
  const dotRadius = clamp(chart.toPixelX(0.5) - chart.toPixelX(0), 1, 2.5);
  chart.drawRectangle(selectedRank, selectedRank + 1, 0, MAX_PLOTTED_CHANCE, SELECTION_COLOUR, 2);
  game.machinesByRank.forEach((machine, rank) => chart.drawRectangle(rank + 0.1, rank + 0.9, 0, chances[machine], PALE_COLOUR));
  chart.drawRectangle(bestRank + 0.1, bestRank + 0.9, 0, chances[bestMachine], BEST_BAR_COLOUR, 2);
  game.machinesByRank.forEach((machine, rank) => {
    const posteriorMean = snapshot.getPosteriorMean(machine);
    chart.drawRectangle(rank + 0.1, rank + 0.9, posteriorMean, posteriorMean, TEXT_COLOUR, 1.5);
    chart.drawDot(rank + 0.5, snapshot.getAgentEstimate(machine), AGENT_COLOUR, dotRadius);
  });

  const selectedLabel = createLabel(game, chart, selection.machine, ` selected: ${selection.machine} `, chart.top - LABEL_HEIGHT / 2, TEXT_COLOUR);
  const bestLabel = createLabel(game, chart, bestMachine, `best: ${bestMachine}`, chart.toPixelY(chances[bestMachine]) - 8, BEST_COLOUR);
  chart.context.fillStyle = SELECTION_COLOUR;
  chart.context.fillRect(selectedLabel.x - selectedLabel.width / 2, chart.top - LABEL_HEIGHT, selectedLabel.width, LABEL_HEIGHT);
  chart.labels = [selectedLabel, bestLabel, ...createAxisLabels(game, chart, selection.round)];
  for (const { text, x, y, colour } of chart.labels) chart.drawCentredText(text, x, y, colour);
  setLegend(canvas, [
    { name: "true chance", colour: PALE_COLOUR },
    { name: "the best", colour: BEST_BAR_COLOUR },
    { name: "selected", colour: SELECTION_COLOUR },
    { name: "posterior mean", colour: TEXT_COLOUR },
    { name: "our agent's estimate", colour: AGENT_COLOUR },
    ...data.names.map((name, seat) => ({ name: `pull of ${name}`, colour: PALETTE[seat] })),
  ]);
  return chart;
}

// Returns the machine that the pointer `event` on `chart` selects. Below the bars, that is the
// machine of the nearest label. Elsewhere it is that of the label or the bar under the pointer.
function findMachineAtPointer(game, chart, event) {
  const getDistance = ({ x, y, width }) => Math.hypot(
    Math.max(Math.abs(event.offsetX - x) - width / 2, 0),
    Math.max(Math.abs(event.offsetY - y) - LABEL_HEIGHT / 2, 0),
  );
  const isBelowBars = event.offsetY > chart.bottom;
  const label = findNearest(chart.labels, getDistance, isBelowBars ? Infinity : 0);
  return label?.machine ?? game.getMachineAtRank(chart.getDataPoint(event).x);
}
