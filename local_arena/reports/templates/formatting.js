// Number formats that match the terminal's reports.

const formatInteger = (value) => value.toLocaleString("en-US");
const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatPercent = (chance) => `${Math.round(100 * chance)}%`;
const formatSigned = (value) => value.toLocaleString(
  "en-US", { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 },
);
