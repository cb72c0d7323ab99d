// What a run has recorded: its trials, its settings and its allocator's decisions.

/** @import { Page, Trial } from "#page/types.js" */
/** @import { RunContext } from "#page/views/run/run.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { formatSetting, getFieldLabel } from "#page/labels.js";
import { createPagedList } from "#page/pagination.js";
import { formatWindow } from "#page/results/common.js";
import { createPropertyList, formatLocalTime } from "#page/widgets.js";
import {
  createBadge,
  createCard,
  createEmptyState,
  createTable,
  formatFixed,
  formatIc,
  formatPercent,
  h,
  MISSING_VALUE,
  renderFormula,
} from "#report/index.js";

/** @typedef {{round: number, plan: string | null, confidence: number | null, fallback: string | null}} Decision */

const TRIAL_HEADERS = ["Trial", "Formula", "Origin", "Gates", "IC", "t", "Score", "Turnover"];

/** @param {Trial} trial */
function createTrialRow(trial) {
  const rejection =
    trial.rejected_by && createBadge(`rejected: ${trial.rejected_by.replaceAll("_", " ")}`);
  return [
    `#${trial.number}`,
    h("div.wrapped-formula", null, renderFormula(trial.formula)),
    trial.origin,
    trial.tradable ? createBadge("tradable", "good") : rejection,
    formatIc(trial.rank_ic),
    formatFixed(trial.t_stat, 1),
    formatFixed(trial.score),
    formatPercent(trial.turnover),
  ];
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export function createTrialSection({ getRun }, signal) {
  /** @param {Page<Trial>} page */
  const renderPage = ({ items }) => {
    const { data } = getRun();
    const dateRange = data && formatWindow("Development", data.development);
    return items.length
      ? createCard(
          { title: "Trials, in order", dateRange },
          createTable(TRIAL_HEADERS, items.map(createTrialRow), 4),
        )
      : createEmptyState("There is no trial here.");
  };
  return h(
    "section",
    null,
    createPagedList(formatApiPath("runs", getRun().id, "trials"), renderPage, signal),
  );
}

/**
 * @param {RunContext} context
 * @param {AbortSignal} signal
 */
export async function createSettingsSection({ getRun }, signal) {
  const run = getRun();
  /** @type {Decision[]} */
  const decisions = run.queen.decisions
    ? await fetchJson(formatApiPath("runs", run.id, "decisions"), { signal })
    : [];
  const { options, ...ownSettings } = run.settings;
  const settings = Object.entries({ ...ownSettings, ...run.walk_forward, ...Object(options) }).map(
    ([name, value]) => [getFieldLabel(name), formatSetting(value)],
  );
  const identity = [
    ["Id", run.id],
    ["Started", formatLocalTime(run.created_at)],
    ["Data", run.datasets.join(", ")],
    ["Digest", run.digest],
  ];
  const decisionRows = decisions.map(({ round, plan, confidence, fallback }) => [
    String(round),
    plan ?? MISSING_VALUE,
    fallback ?? MISSING_VALUE,
    formatPercent(confidence),
  ]);
  return h(
    "section",
    null,
    createCard({ title: "Run" }, createPropertyList(identity)),
    createCard(
      { title: "Settings", note: "Settings without a value are left out." },
      createPropertyList(settings.filter(([, text]) => text)),
    ),
    decisions.length > 0 &&
      createCard(
        { title: "The allocator's decisions" },
        h("p", null, run.queen.verdict),
        createTable(["Round", "Plan", "Fallback", "Confidence"], decisionRows, 3),
      ),
  );
}
