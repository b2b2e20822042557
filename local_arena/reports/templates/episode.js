// The selection on a game's page: the text that describes it, and the controls that change it.

const PLAYBACK_INTERVAL_MS = 40;
const ROUNDS_PER_FRAME = 2;
const ROUNDS_PER_SAVE = 50;  // one second of playback
const SNAP_DISTANCE = 10;  // pixels
const charts = {};  // by canvas id, as last drawn

// The page has two copies of the round's summary, so its parts have classes in place of ids.
function setSummaryText(className, text) {
  for (const element of document.getElementsByClassName(className)) element.textContent = text;
}

function writeRoundSummary(game, round, chances) {
  const scores = SEATS.map((seat) => game.countPulls(seat, round).winCount);
  const scoreText = scores.map(formatInteger).join(" – ");
  const isLeadChange = data.leadChanges.includes(round);
  setSummaryText("round-heading", `Round ${formatInteger(round)} of ${formatInteger(data.roundCount)}, score ${scoreText}`);
  for (const seat of SEATS) {
    const { machine, isWin } = game.getPull(seat, round - 1);
    const outcome = (isWin ? "won" : "lost") + (isWin && isLeadChange ? ", taking the lead" : "");
    const text = machine < 0 ? "forfeited." : `pulled machine ${machine} at ${formatPercent(chances[machine])}, and ${outcome}.`;
    setSummaryText(`pull${seat}`, text);
  }
  const bestChance = Math.max(...chances);
  const tieCount = chances.filter((chance) => chance === bestChance).length - 1;
  const tieText = tieCount ? `, level with ${formatCount(tieCount, "other")}` : "";
  setSummaryText("best-machine", `The best machine was ${chances.indexOf(bestChance)} at ${formatPercent(bestChance)}${tieText}.`);
}

function writeMachineSummary(game, { round, machine, seat }, chances, snapshot) {
  const { pullCount, winCount } = game.countPulls(seat, round - 1, machine);
  const opponentPullCount = game.countPulls(1 - seat, round - 1, machine).pullCount;
  Object.assign(getElement("observer"), { textContent: data.names[seat], className: `seat${seat}` });
  getElement("machine-summary").textContent = `It began at ${data.initialThresholds[machine]}. `
    + `Before this round that seat won ${winCount} of ${formatCount(pullCount, "pull")} here, `
    + `and the other seat pulled ${formatCount(opponentPullCount, "time")}. `
    + `True chance ${formatPercent(chances[machine])}, posterior ${formatPercent(snapshot.getPosteriorMean(machine))}, `
    + `our agent ${formatPercent(snapshot.getAgentEstimate(machine))}.`;
  getElement("snapshot-note").textContent = snapshot.step === round - 1 ? ""
    : `This game is too large to keep every round's estimates: these are from round ${formatInteger(snapshot.step + 1)}.`;
}

// Returns the round that the pointer `event` on the lead chart selects, snapped to a nearby lead change.
function findLeadRoundAtPointer(chart, event) {
  const isNearZeroLine = Math.abs(event.offsetY - chart.toPixelY(0)) <= 2 * SNAP_DISTANCE;
  const getDistance = (round) => Math.abs(chart.toPixelX(round) - event.offsetX);
  return findNearest(isNearZeroLine ? data.leadChanges : [], getDistance, SNAP_DISTANCE) ?? chart.getDataPoint(event).x;
}

function initializePage(game) {
  const { roundCount, leadChanges } = data;
  const selection = {
    round: Math.max(getViewInteger("round", roundCount, Math.ceil(roundCount / 8)), 1),
    machine: getViewInteger("machine", game.machineCount - 1, game.machinesByRank[0]),
    seat: getViewInteger("seat", 1, data.initialSeat),  // whose observations the estimates use
  };
  let playbackTimer = null;
  let editedInputId = null;  // the input that the user is typing in, which `renderPage` must not overwrite

  function renderPage() {
    const { round, machine, seat } = selection;
    const chances = game.getChances(round - 1);
    const snapshot = game.getSnapshot(seat, round - 1);
    for (const [id, value] of Object.entries({ round, slider: round, machine })) {
      if (id !== editedInputId) getElement(id).value = value;
    }
    getElement("seat").selectedIndex = seat;
    writeRoundSummary(game, round, chances);
    writeMachineSummary(game, selection, chances, snapshot);
    charts.machines = drawMachineChart(game, selection, chances, snapshot);
    charts.posterior = drawPosteriorChart(selection, snapshot);
    charts.lead = drawLeadChart(selection);
    charts.chances = drawChancesChart(selection);
    charts["pull-map"] = drawPullMap(game, selection);
  }

  // Sets the given fields of the selection, rounded and clamped to the game.
  function updateSelection({ round = selection.round, machine = selection.machine, seat = selection.seat }) {
    selection.round = clamp(Math.round(round), 1, roundCount);
    selection.machine = clamp(Math.round(machine), 0, game.machineCount - 1);
    selection.seat = seat;
    for (const [key, value] of Object.entries(selection)) viewState.set(key, value);
    if (selection.round === roundCount) pausePlayback();
    renderPage();
  }

  // Playback pauses, because it would leave `round` before the user could read it.
  function selectRound(round, machine = selection.machine) {
    pausePlayback();
    updateSelection({ round, machine });
  }

  function createCheckpoint() {
    const savedSelection = { ...selection }, wasPlaying = playbackTimer !== null;
    return () => {
      updateSelection(savedSelection);
      if (wasPlaying && !playbackTimer) togglePlayback();
    };
  }

  function moveMachineRank(offset) {
    updateSelection({ machine: game.getMachineAtRank(game.ranksByMachine[selection.machine] + offset) });
  }

  function advancePlayback() {
    updateSelection({ round: selection.round + ROUNDS_PER_FRAME });
    // No gesture ends during playback, so nothing else would update the URL.
    if (selection.round % ROUNDS_PER_SAVE < ROUNDS_PER_FRAME) saveViewState();
  }

  function togglePlayback() {
    if (playbackTimer) {
      clearInterval(playbackTimer);
      playbackTimer = null;
    } else {
      if (selection.round === roundCount) selection.round = 1;
      playbackTimer = setInterval(advancePlayback, PLAYBACK_INTERVAL_MS);
    }
    getElement("play").textContent = playbackTimer ? "Pause" : "Play";
    getElement("round-summary").ariaLive = playbackTimer ? "off" : "polite";
    saveViewState();
  }

  function pausePlayback() {
    if (playbackTimer) togglePlayback();
  }

  function bindControls() {
    getElement("play").onclick = togglePlayback;
    getElement("previous-round").onclick = () => selectRound(selection.round - 1);
    getElement("next-round").onclick = () => selectRound(selection.round + 1);
    bindSlider(getElement("slider"), selectRound, createCheckpoint);
    getElement("seat").onchange = ({ target }) => updateSelection({ seat: target.selectedIndex });
    getElement("round").onfocus = pausePlayback;
    for (const id of ["round", "machine"]) {
      const input = getElement(id);
      input.oninput = () => {
        editedInputId = id;
        if (input.value) updateSelection({ [id]: input.valueAsNumber });
      };
      input.onchange = input.onblur = () => {
        editedInputId = null;
        renderPage();
      };
    }
    if (!leadChanges.length) return;
    getElement("previous-change").onclick = () => {
      selectRound(leadChanges.findLast((round) => round < selection.round) ?? leadChanges.at(-1));
    };
    getElement("next-change").onclick = () => {
      selectRound(leadChanges.find((round) => round > selection.round) ?? leadChanges[0]);
    };
  }

  function bindCharts() {
    const pointerHandlers = {
      machines: (chart, event) => updateSelection({ machine: findMachineAtPointer(game, chart, event) }),
      lead: (chart, event) => selectRound(findLeadRoundAtPointer(chart, event)),
      chances: (chart, event) => selectRound(chart.getDataPoint(event).x),
      "pull-map": (chart, event) => {
        const { x, y } = chart.getDataPoint(event);
        selectRound(Math.ceil(x), game.getMachineAtRank(-y));
      },
    };
    for (const [id, handlePointer] of Object.entries(pointerHandlers)) {
      bindPointer(getElement(id), (event) => handlePointer(charts[id], event), createCheckpoint);
    }
    for (const canvas of document.querySelectorAll("canvas")) {
      bindKeys(canvas, {
        ArrowLeft: (stepSize) => selectRound(selection.round - stepSize),
        ArrowRight: (stepSize) => selectRound(selection.round + stepSize),
        ArrowUp: () => moveMachineRank(-1),
        ArrowDown: () => moveMachineRank(1),
        " ": togglePlayback,
      });
    }
  }

  bindControls();
  bindCharts();
  redrawCallbacks.episode = renderPage;
  renderPage();
}

loadGame().then(initializePage);
