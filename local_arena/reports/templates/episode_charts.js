// The posterior of one machine, and the charts by round. Each function returns its Chart.

const REFERENCE_COLOUR = "#98a2b3";
const LEAD_CHANGE_COLOUR = PALETTE[3];
const ROUND_CURSOR_STYLE = { name: "selected round", colour: PALETTE[11] };
const MIN_MAP_CELL_SIZE = 2;  // pixels
const SEAT_STYLES = data.names.map((name, seat) => ({ name, colour: PALETTE[seat] }));

function drawPosteriorChart({ machine, seat }, snapshot) {
  const canvas = getElement("posterior");
  const density = snapshot.getDensity(machine);
  const spacing = data.resolution / (density.length - 1);
  const chart = new Chart(canvas, [-spacing / 2, data.resolution + spacing / 2], [0, 265], { hasYTicks: false });
  density.forEach((height, index) => {
    chart.drawRectangle((index - 0.4) * spacing, (index + 0.4) * spacing, 0, height, PALETTE[seat]);
  });
  chart.drawVerticalLine(data.initialThresholds[machine]);
  setLegend(canvas, [{ name: "posterior over its start", colour: PALETTE[seat] }, { name: "true start", colour: TEXT_COLOUR }]);
  return chart;
}

function drawLeadChart({ round }) {
  const canvas = getElement("lead");
  const allSeries = [
    { name: "real", colour: REFERENCE_COLOUR, values: data.realLeads },
    { name: "luck-adjusted", colour: TEXT_COLOUR, values: data.adjustedLeads },
  ];
  const chart = drawLineChart(canvas, data.sampledRounds, allSeries);
  for (const changeRound of data.leadChanges) chart.drawDot(changeRound, 0, LEAD_CHANGE_COLOUR, 3);
  chart.drawVerticalLine(round, ROUND_CURSOR_STYLE.colour);
  setLegend(canvas, [...allSeries, { name: "lead change", colour: LEAD_CHANGE_COLOUR }, ROUND_CURSOR_STYLE]);
  return chart;
}

function drawChancesChart({ round }) {
  const canvas = getElement("chances");
  const allSeries = [
    { name: "best available", colour: REFERENCE_COLOUR, values: data.bestChances },
    ...SEAT_STYLES.map((style, seat) => ({ ...style, values: data.pulledChances[seat] })),
  ];
  const chart = drawLineChart(canvas, data.sampledRounds, allSeries, { formatYTick: formatPercent });
  chart.drawVerticalLine(round, ROUND_CURSOR_STYLE.colour);
  setLegend(canvas, [...allSeries, ROUND_CURSOR_STYLE]);
  return chart;
}

// Returns a grid of ranks by rounds, in row-major order. Bit n of a cell is set if seat n pulled in it.
function binPulls(game, rowCount, columnCount) {
  const seatMasks = new Uint8Array(rowCount * columnCount);
  for (let step = 0; step < data.roundCount; step++) {
    const column = Math.floor(step * columnCount / data.roundCount);
    for (const seat of SEATS) {
      const { machine } = game.getPull(seat, step);
      if (machine < 0) continue;
      const row = Math.floor(game.ranksByMachine[machine] * rowCount / game.machineCount);
      seatMasks[row * columnCount + column] |= 1 << seat;
    }
  }
  return seatMasks;
}

// Pulls are binned, because overlapping marks would hide each other or blend into new colours.
// The y coordinate is the negated rank, so that the best machine is on top.
function drawPullMap(game, selection) {
  const canvas = getElement("pull-map");
  const formatYTick = (y) => Number.isInteger(y) ? -y : "";
  const chart = new Chart(canvas, [0, data.roundCount], [-game.machineCount, 0], { formatYTick });
  const selectedRank = game.ranksByMachine[selection.machine];
  chart.drawRectangle(0, data.roundCount, -selectedRank - 1, -selectedRank, SELECTION_COLOUR);
  const styles = [...SEAT_STYLES, { name: "both", colour: PALETTE[8] }];  // by seat mask, less one
  const rowCount = clamp(Math.floor((chart.bottom - chart.top) / MIN_MAP_CELL_SIZE), 1, game.machineCount);
  const columnCount = clamp(Math.floor((chart.right - chart.left) / MIN_MAP_CELL_SIZE), 1, data.roundCount);
  const cellWidth = data.roundCount / columnCount, cellHeight = game.machineCount / rowCount;
  binPulls(game, rowCount, columnCount).forEach((seatMask, index) => {
    if (!seatMask) return;
    const leftX = index % columnCount * cellWidth, topY = -Math.floor(index / columnCount) * cellHeight;
    chart.drawRectangle(leftX, leftX + cellWidth, topY - cellHeight, topY, styles[seatMask - 1].colour);
  });
  chart.drawVerticalLine(selection.round, ROUND_CURSOR_STYLE.colour);
  setLegend(canvas, [...styles, { name: "selected machine", colour: SELECTION_COLOUR }, ROUND_CURSOR_STYLE]);
  return chart;
}
