// Domains, ticks and linear scales.

/** @import { Domain, Tick } from "#report/charts/types.js" */
import { formatIsoDate, formatTick } from "#report/format.js";
import { clampValue, computeExtent } from "#report/statistics.js";

const MILLISECONDS_PER_DAY = 864e5;
// Fewer ticks, such as 0 alone, do not show the scale.
const MIN_TICK_COUNT = 3;

/**
 * @param {Domain} domain
 * @returns {Domain}
 */
export function padDomain([min, max], fraction = 0.05) {
  const padding = (max - min) * fraction || Math.abs(min) * 0.1 || 1;
  return [min === 0 && max > 0 ? 0 : min - padding, max + padding];
}

/** @param {readonly (number | null)[]} values */
export const computeDomainWithZero = (values) => {
  const [min, max] = computeExtent(values, [0, 0]);
  return padDomain([Math.min(min, 0), Math.max(max, 0)]);
};

/** @type {(domain: Domain, start: number, end: number) => (value: number) => number} */
export const createScale =
  ([min, max], start, end) =>
  (value) =>
    start + (end - start) * clampValue((value - min) / (max - min || 1), 0, 1);

/**
 * Returns ticks at multiples of 1, 2 or 5 times a power of ten: at most `maxCount`, unless that
 * leaves too few to show the scale.
 * @param {Domain} domain
 * @param {number} maxCount
 * @returns {Tick[]}
 */
export function computeNumberTicks([min, max], maxCount, formatValue = formatTick, minStep = 0) {
  if (!(max > min)) return [[min, formatValue(min)]];
  const rawStep = (max - min) / maxCount;
  const magnitude = 10 ** Math.floor(Math.log10(rawStep));
  /** @param {number} step */
  const countTicks = (step) => Math.floor(max / step) - Math.ceil(min / step) + 1;
  const steps = [0.2, 0.5, 1, 2, 5, 10].map((factor) => factor * magnitude);
  const roundStep = steps.find((step) => step >= rawStep) ?? rawStep;
  const denseStep = steps.findLast((step) => countTicks(step) >= MIN_TICK_COUNT) ?? steps[0];
  const step = Math.max(Math.min(roundStep, denseStep), minStep);
  return Array.from({ length: countTicks(step) }, (_, i) => {
    const value = (Math.ceil(min / step) + i) * step;
    return [value, formatValue(value)];
  });
}

/**
 * @param {Domain} domain Timestamps.
 * @param {number} maxCount
 * @returns {Tick[]}
 */
export function computeDateTicks([min, max], maxCount) {
  const stepDays = (max - min) / MILLISECONDS_PER_DAY / maxCount;
  /** @type {Tick[]} */
  const ticks = [];
  if (stepDays < 20) {
    const step = MILLISECONDS_PER_DAY * Math.max(1, Math.ceil(1.2 * stepDays));
    for (let time = min; time <= max; time += step) ticks.push([time, formatIsoDate(time)]);
    return ticks;
  }
  const stepMonths = [1, 2, 3, 6, 12, 24, 60, 120].find((count) => count * 30.4 >= stepDays) ?? 240;
  const firstMonth = Math.floor((new Date(min).getUTCFullYear() * 12) / stepMonths) * stepMonths;
  for (let month = firstMonth; ; month += stepMonths) {
    const time = Date.UTC(Math.floor(month / 12), month % 12);
    if (time > max) break;
    if (time >= min) ticks.push([time, formatIsoDate(time).slice(0, stepMonths < 12 ? 7 : 4)]);
  }
  return ticks.length > 1
    ? ticks
    : [min, max].map((time) => [time, formatIsoDate(time).slice(0, 7)]);
}
