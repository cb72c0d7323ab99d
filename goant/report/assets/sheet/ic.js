// A tear sheet's charts of the rank IC.

/** @import { Report, Series, Sheet } from "#report/types.js" */
import { createBarChart } from "#report/charts/bar.js";
import {
  AMBER,
  DIVERGING_COLORMAP,
  GRAY,
  INDIGO,
  LIGHT_TEAL,
  TEAL,
} from "#report/charts/colors.js";
import { createHeatmapCell } from "#report/charts/heatmap.js";
import { createColorBar } from "#report/charts/legend.js";
import { createLineChart } from "#report/charts/line.js";
import { createCard } from "#report/components.js";
import { h } from "#report/dom.js";
import { formatIc, formatSigned, formatTick } from "#report/format.js";
import {
  computeExtent,
  computeMaxMagnitude,
  computeMean,
  computeRollingMean,
  computeRunningSum,
} from "#report/statistics.js";
import { formatAllDateRanges, WINDOW_NAMES } from "#report/windows.js";

const MONTH_NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const ROLLING_DAYS = 21;
const BIN_WIDTHS = [0.002, 0.005, 0.01, 0.02, 0.05, 0.1];

/**
 * @param {Report} report
 * @param {number} factorIndex
 */
export function createCumulativeIcCard(report, factorIndex) {
  let total = 0;
  const seriesList = Object.entries(report.windows ?? {}).map(
    ([windowName, { days, sheets }], i) => {
      const ys = computeRunningSum(sheets[factorIndex].daily_ic, total);
      total = ys.at(-1) ?? total;
      return {
        name: WINDOW_NAMES[windowName],
        color: [TEAL, INDIGO][i],
        xs: days.map(Date.parse),
        ys,
      };
    },
  );
  const note = "The slope is the mean IC, so a straight line is a stable signal.";
  return createCard(
    { title: "Cumulative IC", dateRange: formatAllDateRanges(report), note, wide: true },
    createLineChart(seriesList, { x: { dates: true }, y: { label: "Sum of daily rank ICs" } }),
  );
}

/**
 * @param {string[]} days
 * @param {Series} ics
 */
function createMonthlyIcTable(days, ics) {
  const icsByMonth = Map.groupBy(ics, (_, i) => days[i].slice(0, 7));
  const means = new Map([...icsByMonth].map(([month, values]) => [month, computeMean(values)]));
  const limit = computeMaxMagnitude(means.values()) || 1;
  const rows = [...new Set(days.map((day) => day.slice(0, 4)))].map((year) => {
    const cells = MONTH_NAMES.map((_, i) => {
      const mean = means.get(`${year}-${String(i + 1).padStart(2, "0")}`) ?? NaN;
      return Number.isNaN(mean) ? h("td") : createHeatmapCell(formatIc(mean), mean / limit);
    });
    return h("tr", null, h("th", null, year), cells);
  });
  const header = h(
    "tr",
    null,
    h("th"),
    MONTH_NAMES.map((month) => h("th", null, month)),
  );
  const colorBar = createColorBar(
    DIVERGING_COLORMAP,
    formatSigned(-limit, 3),
    formatSigned(limit, 3),
    "Mean rank IC",
  );
  return [
    h("div.scroll-container", null, h("table.heatmap-table", null, header, rows)),
    h("div.legend", null, colorBar),
  ];
}

/**
 * @param {string[]} days
 * @param {Series} ics
 */
function createDailyIcChart(days, ics) {
  const xs = days.map(Date.parse);
  const seriesList =
    days.length < 2 * ROLLING_DAYS
      ? [{ name: "Daily", color: TEAL, xs, ys: ics }]
      : [
          { name: "Daily", color: LIGHT_TEAL, xs, ys: ics, thin: true },
          {
            name: `Mean of ${ROLLING_DAYS} days`,
            color: "var(--text)",
            xs,
            ys: computeRollingMean(ics, ROLLING_DAYS),
          },
        ];
  return createLineChart(seriesList, {
    x: { dates: true },
    y: { label: "Rank IC" },
    formatValue: formatIc,
    height: 200,
  });
}

/** @param {Series} ics */
function createIcHistogram(ics) {
  const validIcs = ics.filter((ic) => ic !== null);
  const limit = computeMaxMagnitude(validIcs);
  const binWidth = BIN_WIDTHS.find((width) => 14 * width >= limit) ?? 0.1;
  const bins = Map.groupBy(validIcs, (ic) => Math.round(ic / binWidth));
  const [firstBin, lastBin] = computeExtent(bins.keys());
  const binIndices = Array.from({ length: lastBin - firstBin + 1 }, (_, i) => firstBin + i);
  const colors = binIndices.map((index) => [AMBER, GRAY, TEAL][Math.sign(index) + 1]);
  const values = binIndices.map((index) => bins.get(index)?.length ?? 0);
  return createBarChart(
    binIndices.map((index) => formatTick(index * binWidth)),
    [{ name: "Days", color: TEAL, colors, values }],
    { x: { label: "Rank IC of a day" }, y: { label: "Days", step: 1 }, height: 226 },
  );
}

/** @type {(days: string[], sheet: Sheet, dateRange: string) => HTMLElement[]} */
export const createIcCards = (days, { daily_ic: ics }, dateRange) => [
  createCard({ title: "Monthly IC", dateRange, wide: true }, createMonthlyIcTable(days, ics)),
  createCard({ title: "Daily IC", dateRange }, createDailyIcChart(days, ics)),
  createCard({ title: "Distribution of the IC", dateRange }, createIcHistogram(ics)),
];

/**
 * @param {Sheet} sheet
 * @param {number} horizon The run's, which is highlighted.
 * @param {string} dateRange
 */
export function createDecayCard({ decay }, horizon, dateRange) {
  const colors = Object.keys(decay).map((bars) => (Number(bars) === horizon ? TEAL : LIGHT_TEAL));
  const series = { name: "IC", color: TEAL, colors, values: Object.values(decay) };
  return createCard(
    {
      title: "Decay by horizon",
      dateRange,
      note: "The mean IC against the return over each horizon.",
    },
    createBarChart(Object.keys(decay), [series], {
      x: { label: "Horizon, in bars" },
      y: { label: "Rank IC" },
      formatValue: formatIc,
    }),
  );
}
