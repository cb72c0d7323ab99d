// Formatting of numbers and names.

/** @typedef {number | null | undefined} Value */

export const MISSING_VALUE = "–";
/** @type {Record<string, Intl.NumberFormat>} */
const numberFormats = {};
const tickFormat = new Intl.NumberFormat("en-US", {
  maximumSignificantDigits: 6,
  signDisplay: "negative",
});

/**
 * @param {Value} value
 * @param {"negative" | "exceptZero"} signDisplay
 */
export function formatFixed(value, digits = 2, signDisplay = "negative") {
  if (value == null || !Number.isFinite(value)) return MISSING_VALUE;
  const key = `${digits} ${signDisplay}`;
  numberFormats[key] ??= new Intl.NumberFormat("en-US", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
    signDisplay,
  });
  return numberFormats[key].format(value).replace("-", "−");
}

/** @type {(text: string, unit: string) => string} */
export const appendUnit = (text, unit) => (text === MISSING_VALUE ? text : text + unit);

/** @param {Value} value */
export const formatInteger = (value) => formatFixed(value, 0);

/** @param {Value} value */
export const formatIc = (value) => formatFixed(value, 3);

/** @param {Value} value */
export const formatSigned = (value, digits = 2) => formatFixed(value, digits, "exceptZero");

/** @param {Value} value */
export const formatPercent = (value, digits = 0) =>
  appendUnit(formatFixed((value ?? NaN) * 100, digits), "%");

/** @param {Value} value */
export const formatSignedPercent = (value, digits = 1) =>
  appendUnit(formatSigned((value ?? NaN) * 100, digits), "%");

/** @param {Value} value */
export const formatBasisPoints = (value, digits = 1) =>
  appendUnit(formatSigned((value ?? NaN) * 1e4, digits), " bp");

/** @param {Value} value */
export const formatPValue = (value) =>
  value != null && value < 0.001 ? "< 0.001" : formatFixed(value, 3);

/** @type {(count: number, noun: string) => string} */
export const formatCount = (count, noun) =>
  `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {string} identifier */
export const formatLabel = (identifier) =>
  identifier.charAt(0).toUpperCase() + identifier.slice(1).replaceAll("_", " ");

/** @param {number} value Formatted without trailing zeros. */
export const formatTick = (value) => tickFormat.format(value).replace("-", "−");

/** @param {number} value */
export const formatPercentTick = (value) => `${formatTick(value * 100)}%`;

/** @param {number} timestamp */
export const formatIsoDate = (timestamp) => new Date(timestamp).toISOString().slice(0, 10);
