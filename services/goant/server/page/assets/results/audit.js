// An audit: what the data holds, and each finding with its remedies.

/** @import { Form } from "#page/forms/types.js" */
/** @import { Audit } from "#page/types.js" */
import { createRemedyButtons } from "#page/forms/remedies.js";
import { createPropertyList } from "#page/widgets.js";
import {
  createNotices,
  createTable,
  createTiles,
  formatCount,
  formatInteger,
  formatPercent,
  h,
} from "#report/index.js";

/** @param {Audit} audit */
function createContentList(audit) {
  const excludedRows = Object.entries(audit.set_aside).map(
    ([cause, count]) => `${formatInteger(count)} (${cause})`,
  );
  const rows = Object.entries({
    Dates: [`${audit.first_date} to ${audit.last_date}${audit.simulated ? ", simulated" : ""}`],
    Holdout: [audit.holdout_from <= audit.last_date ? `from ${audit.holdout_from}` : "none"],
    Market: [audit.market_terms],
    Layout: audit.layouts,
    Converted: audit.conversions,
    "Excluded rows": excludedRows,
    "Mined fields": audit.fields,
    "Other columns": audit.other_columns,
    Groups: audit.groups,
    Universes: audit.universes,
  });
  return createPropertyList(
    rows.map(([name, items]) => items.length > 0 && [name, items.join(", ")]),
  );
}

/** @param {Audit} audit */
function createCoverageTable({ coverage }) {
  const years = [...new Set(Object.values(coverage).flatMap(Object.keys))].sort();
  const rows = Object.entries(coverage).map(([name, shares]) => [
    name,
    ...years.map((year) => formatPercent(shares[year])),
  ]);
  const summary = h("summary", null, "Share of rows with a value, by year");
  return h("details", null, summary, createTable(["Field", ...years], rows));
}

/**
 * @param {Audit} audit
 * @param {Form} form The remedies change its fields.
 */
export function renderAudit(audit, form) {
  const { problems } = audit;
  const warnings = audit.warnings.filter(
    (text) => !problems.some((problem) => text.endsWith(problem)),
  );
  /** @param {string} message */
  const renderFinding = (message) => [message, createRemedyButtons(message, form)];
  return [
    createTiles([
      ["Symbols", formatInteger(audit.symbols)],
      ["Dates", formatInteger(audit.dates), audit.intraday && formatCount(audit.bars, "bar")],
      ["Rows", formatInteger(audit.rows)],
    ]),
    createNotices(formatCount(problems.length, "problem"), problems.map(renderFinding), "bad") ??
      h("p.success", null, "The audit found nothing that stops a search."),
    createNotices(formatCount(warnings.length, "warning"), warnings.map(renderFinding)),
    createContentList(audit),
    createCoverageTable(audit),
  ];
}
