// Aggregates of series in which null is a missing value.

/** @typedef {readonly (number | null | undefined)[]} Values */

/** @type {(value: number, min: number, max: number) => number} */
export const clampValue = (value, min, max) => Math.min(Math.max(value, min), max);

/** @param {Values} values */
export function computeSum(values) {
  let total = 0;
  for (const value of values) total += value ?? 0;
  return total;
}

/** @param {Values} values */
export const computeMean = (values) =>
  computeSum(values) / values.filter((value) => value != null).length;

/** @param {Values} values */
export function computeRunningSum(values, total = 0) {
  return values.map((value) => {
    total += value ?? 0;
    return total;
  });
}

/**
 * Returns the mean of each trailing window of `size` values, or null before the first full one.
 * @param {Values} values
 * @param {number} size
 */
export function computeRollingMean(values, size) {
  const sums = computeRunningSum(values);
  const counts = computeRunningSum(values.map((value) => Number(value != null)));
  return values.map((_, i) => {
    const count = counts[i] - (counts[i - size] ?? 0);
    return i + 1 < size || !count ? null : (sums[i] - (sums[i - size] ?? 0)) / count;
  });
}

/**
 * Returns the least and the greatest finite value, or `fallback` if there is none.
 * @param {Iterable<number | null | undefined>} values
 * @param {[number, number]} fallback
 * @returns {[number, number]}
 */
export function computeExtent(values, fallback = [0, 1]) {
  let [min, max] = [Infinity, -Infinity];
  for (const value of values) {
    if (value == null || !Number.isFinite(value)) continue;
    min = Math.min(min, value);
    max = Math.max(max, value);
  }
  return min <= max ? [min, max] : fallback;
}

/** @param {Iterable<number | null | undefined>} values */
export const computeMaxMagnitude = (values) => Math.max(...computeExtent(values).map(Math.abs));
