// Decodes the `data` that episode_data.py builds. Round n is played at step n - 1.

const MAX_DENSITY_POINT_COUNT = 101;
const PRIOR_DENSITY = 100;  // the height of a posterior before any pull; other posteriors peak at 255

// Returns the `ArrayType` whose bytes are gzipped and base64-encoded in `text`.
async function decodeArray(text, ArrayType = Uint8Array) {
  const compressed = new Blob([Uint8Array.from(atob(text), (character) => character.charCodeAt(0))]);
  const stream = compressed.stream().pipeThrough(new DecompressionStream("gzip"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

// Returns the bytes whose deltas, modulo 256, are encoded in `text`.
async function decodeDeltas(text) {
  const bytes = await decodeArray(text);
  for (let index = 1; index < bytes.length; index++) bytes[index] += bytes[index - 1];
  return bytes;
}

async function decodeEstimates(encoded) {
  return {
    steps: await decodeArray(encoded.steps, Uint32Array),  // (snapshot)
    posteriorMeans: await decodeDeltas(encoded.posteriorMeans),  // (machine, snapshot)
    agentEstimates: await decodeDeltas(encoded.agentEstimates),  // (machine, snapshot)
    updateIndices: await decodeArray(encoded.updateIndices, Uint16Array),  // (update, 2): snapshot and machine
    densities: await decodeArray(encoded.densities),  // (update, point)
  };
}

// Returns an object that answers queries about any step of the game.
async function loadGame() {
  const { roundCount, initialThresholds, resolution, chanceScale } = data;
  const pointCount = Math.min(resolution + 1, MAX_DENSITY_POINT_COUNT);
  // These three have the shape (seat, step).
  const actions = await decodeArray(data.actions, Int16Array);
  const results = await decodeArray(data.results);
  const nextThresholds = await decodeArray(data.nextThresholds, Uint32Array);
  const estimatesBySeat = await Promise.all(data.estimates.map(decodeEstimates));
  const machinesByRank = [...initialThresholds.keys()].sort((a, b) => initialThresholds[b] - initialThresholds[a]);
  const ranksByMachine = [];
  machinesByRank.forEach((machine, rank) => { ranksByMachine[machine] = rank; });

  return {
    machineCount: initialThresholds.length,
    machinesByRank,  // rank 0 has the highest initial threshold
    ranksByMachine,

    // Returns the machine at `rank`, which may be fractional or out of range.
    getMachineAtRank: (rank) => machinesByRank[clamp(Math.floor(rank), 0, machinesByRank.length - 1)],

    // The `machine` is negative if `seat` forfeited at `step`.
    getPull(seat, step) {
      const index = seat * roundCount + step;
      return { machine: actions[index], isWin: results[index] === 1 };
    },

    // Counts the pulls and wins of `seat` before `step`, on `machine` or, if it is omitted, on all.
    countPulls(seat, step, machine) {
      let pullCount = 0, winCount = 0;
      for (let index = seat * roundCount; index < seat * roundCount + step; index++) {
        if (machine !== undefined && actions[index] !== machine) continue;
        pullCount++;
        winCount += results[index];
      }
      return { pullCount, winCount };
    },

    // Returns every machine's true chance before `step`.
    getChances(step) {
      const thresholds = [...initialThresholds];
      for (let earlierStep = 0; earlierStep < step; earlierStep++) {
        for (const index of [earlierStep, roundCount + earlierStep]) thresholds[actions[index]] = nextThresholds[index];
      }
      return thresholds.map((threshold) => threshold / (resolution + 1));
    },

    // Returns the estimates from the observations of `seat`, in the last snapshot up to `step`.
    getSnapshot(seat, step) {
      const { steps, updateIndices, densities, posteriorMeans, agentEstimates } = estimatesBySeat[seat];
      const snapshotIndex = steps.findLastIndex((snapshotStep) => snapshotStep <= step);
      return {
        step: steps[snapshotIndex],
        getPosteriorMean: (machine) => posteriorMeans[machine * steps.length + snapshotIndex] / chanceScale,
        getAgentEstimate: (machine) => agentEstimates[machine * steps.length + snapshotIndex] / chanceScale,
        getDensity(machine) {
          let density = new Uint8Array(pointCount).fill(PRIOR_DENSITY);
          for (let update = 0; updateIndices[2 * update] <= snapshotIndex; update++) {
            if (updateIndices[2 * update + 1] !== machine) continue;
            density = densities.subarray(update * pointCount, (update + 1) * pointCount);
          }
          return density;
        },
      };
    },
  };
}
