// The report of a library's monitoring. The URL's `entry` selects the charted entry.

/** @import { MonitoredEntry, MonitoringReport } from "#report/types.js" */
import { AMBER, GRAY, INDIGO, TEAL } from "#report/charts/colors.js";
import { createLineChart } from "#report/charts/line.js";
import {
  createBadge,
  createCard,
  createEmptyState,
  createNotices,
  createSelect,
  createTable,
} from "#report/components.js";
import { h, setChildren } from "#report/dom.js";
import { formatIc, formatInteger, formatPValue, MISSING_VALUE } from "#report/format.js";
import { renderFormula } from "#report/formula.js";
import { createLink, getParameter, setParameters, watchParameters } from "#report/route.js";
import { createSimulationNotice, createVerdictPanel } from "#report/sections/verdict.js";
import { computeRunningSum } from "#report/statistics.js";

/** @type {Record<string, string>} */
const STATUS_TONES = { decayed: "bad", no_values: "bad", ok: "good" };

/**
 * @param {MonitoringReport} report
 * @param {MonitoredEntry} entry
 */
function createEntryCards(report, entry) {
  const series = report.series[entry.id];
  if (!series)
    return h(
      "div.wide",
      null,
      createEmptyState(`${entry.name} has no IC after ${entry.adopted_on}.`),
    );
  const [xs, dateRange] = [
    series.days.map(Date.parse),
    `${series.days[0]} to ${series.days.at(-1)}`,
  ];
  const ics = [
    { name: "After adoption", color: TEAL, xs, ys: computeRunningSum(series.rank_ic) },
    {
      name: "Reference",
      color: GRAY,
      thin: true,
      xs,
      ys: xs.map((_, i) => (i + 1) * entry.reference_rank_ic),
    },
  ];
  const evidence = [
    { name: "Evidence", color: INDIGO, xs, ys: series.log_evidence },
    { name: "Threshold", color: AMBER, thin: true, xs, ys: xs.map(() => report.log_threshold) },
  ];
  return [
    createCard(
      {
        title: `Cumulative rank IC of ${entry.name}`,
        dateRange,
        note: "The slope is the mean IC. The reference is corrected for selection.",
      },
      createLineChart(ics, { x: { dates: true }, y: { label: "Sum of daily rank ICs" } }),
    ),
    createCard(
      {
        title: "Evidence of decay",
        dateRange,
        note: "Only positive evidence is drawn. Reaching the threshold flags the entry.",
      },
      createLineChart(evidence, { x: { dates: true }, y: { label: "Log likelihood ratio" } }),
    ),
  ];
}

/**
 * @param {MonitoringReport} report
 * @param {MonitoredEntry[]} entries
 */
function createEntriesCard(report, entries) {
  const headers = [
    "Id",
    "Name",
    "Formula",
    "Status",
    "Adopted",
    "Days",
    "Reference IC",
    "IC since",
    `Last ${report.recent_days} days`,
    "p",
    "Flagged",
  ];
  const rows = entries.map((entry) => [
    createLink({ entry: entry.id }, String(entry.id)),
    entry.name,
    entry.formula ? renderFormula(entry.formula) : "model",
    createBadge(entry.status.replace("_", " "), STATUS_TONES[entry.status]),
    entry.adopted_on,
    formatInteger(entry.days),
    ...[entry.reference_rank_ic, entry.rank_ic, entry.recent_rank_ic].map((value) =>
      formatIc(value),
    ),
    formatPValue(entry.p_value),
    entry.flagged_on ?? MISSING_VALUE,
  ]);
  const note =
    "ICs are mean rank ICs. The reference is the IC expected at adoption; the others cover the days since then.";
  return createCard({ title: "Entries", note, wide: true }, createTable(headers, rows, 4));
}

/**
 * @param {MonitoringReport} report
 * @param {AbortSignal} [signal] Ends the view's following of the URL.
 */
export function createMonitoringView(report, signal) {
  /** @param {MonitoredEntry} entry Flagged entries come first. */
  const getSortKey = (entry) =>
    (entry.p_value ?? 1) - 2 * Number(report.flagged.includes(entry.id));
  const entries = report.entries.toSorted((a, b) => getSortKey(a) - getSortKey(b));
  const charts = h("div.cards");
  const select = createSelect(
    entries.map((entry) => [entry.id, `${entry.id}: ${entry.name}`]),
    {
      "aria-label": "Entry",
      onchange: (event) => setParameters({ entry: event.currentTarget.value }),
    },
  );
  const showEntry = () => {
    const entry = entries.find(({ id }) => String(id) === getParameter("entry")) ?? entries[0];
    select.value = String(entry?.id);
    setChildren(charts, entry && createEntryCards(report, entry));
  };
  watchParameters(["entry"], showEntry, signal);
  return h(
    "div.report",
    null,
    h(
      "section",
      null,
      createSimulationNotice(report),
      createVerdictPanel(report.verdict),
      createNotices("Warnings", report.warnings),
    ),
    h(
      "section",
      null,
      h("div.space-between", null, h("h2", null, "After adoption"), select),
      charts,
    ),
    h("section", null, createEntriesCard(report, entries)),
  );
}
