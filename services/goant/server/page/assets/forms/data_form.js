// The parts of a form that names data: its initial values, and the audit beside it.

/** @import { Audit, Body } from "#page/types.js" */
/** @import { Form } from "#page/forms/types.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { formFields } from "#page/api/server.js";
import { readStoredValue, storeValue } from "#page/api/storage.js";
import { hasDataset } from "#page/forms/choices.js";
import { createRemedyButtons } from "#page/forms/remedies.js";
import { renderAudit } from "#page/results/audit.js";
import { createErrorAlert, createSpinner } from "#page/widgets.js";
import {
  compactList,
  createButton,
  createCard,
  createEmptyState,
  h,
  readRoute,
  setChildren,
} from "#report/index.js";

const RECENT_DATA_KEY = "recent-data";
// The ledger can move the default split, so an audit is reused only briefly.
const AUDIT_LIFETIME_MILLISECONDS = 300_000;
/** @type {Map<string, Audit>} */
const auditCache = new Map();

/** Descriptions for the page, where the REST API's refer to the server's options. */
export const DATA_FIELD_OVERRIDES = {
  data: {
    description:
      "Daily bars, intraday bars or order books. Several are read as one table. To mine daily factors from intraday data alone, also choose it as --intraday.",
  },
  market: {
    description: "The trading rules and costs, or a TOML file of your own. Default: inferred.",
  },
  library: { description: "Only what these factors leave unexplained is scored." },
  library_values: { description: "Existing factors, as long tables of values." },
  dialect: { description: "The language of the formulas that you give." },
};

/**
 * Returns the entries of `body` that determine how the data is read and audited.
 * @param {Body} body
 */
function pickDataSettings(body) {
  const names = formFields.check
    .map(({ name }) => name)
    .filter((name) => !["write", "holdout"].includes(name));
  return Object.fromEntries(Object.entries(body).filter(([name]) => names.includes(name)));
}

/** @param {Body} body */
const listDatasetNames = ({ data, joins, intraday }) =>
  compactList([data, joins, intraday].flat()).map(String);

/**
 * Returns the settings of `command` among `settings` that differ from their defaults.
 * @param {string} command
 * @param {Body} settings
 */
export function omitDefaults(command, settings) {
  const fields = formFields[command].filter(
    ({ name, default: value }) => JSON.stringify(settings[name] ?? value) !== JSON.stringify(value),
  );
  return Object.fromEntries(fields.map(({ name }) => [name, settings[name]]));
}

/**
 * Returns the data settings of the run or the dataset in the URL, or else the most recent ones.
 * @param {string} command
 * @param {AbortSignal} signal
 * @returns {Promise<Body>}
 */
export async function fetchInitialDataSettings(command, signal) {
  const { parameters } = readRoute();
  const [runId, name] = [parameters.get("run"), parameters.get("data")];
  if (runId) {
    const run = await fetchJson(formatApiPath("runs", runId), { signal });
    const { budget: _budget, seed: _seed, ...settings } = run.settings;
    const split = { holdout_from: run.data?.holdout_from ?? settings.holdout_from };
    return omitDefaults(command, { ...settings, ...split, data: run.datasets });
  }
  const recent = readStoredValue(RECENT_DATA_KEY) ?? {};
  return name && String(recent.data) !== name ? { data: [name] } : recent;
}

/**
 * Returns `form` beside an audit of its data, which follows its settings.
 * @param {Form} form
 * @param {AbortSignal} signal
 */
export function createAuditedLayout(form, signal) {
  const panel = h("div.stack.audit");
  let [auditedKey, isAuditing] = ["", false];

  /** @param {Body} body */
  function getAuditKey(body) {
    const names = listDatasetNames(body);
    const datasets = form.catalog.datasets.filter(({ name }) => names.includes(name));
    return JSON.stringify([body, datasets]);
  }

  /**
   * @param {Body} body
   * @param {string} key
   */
  async function fetchAudit(body, key) {
    const audit =
      auditCache.get(key) ?? (await fetchJson("v1/audits?keep_sealed=true", { body, signal }));
    if (!auditCache.has(key)) setTimeout(() => auditCache.delete(key), AUDIT_LIFETIME_MILLISECONDS);
    auditCache.set(key, audit);
    return audit;
  }

  // One audit runs at a time, and is followed by another if the settings changed meanwhile.
  async function refreshAudit() {
    const body = pickDataSettings(form.readBody(true));
    const key = getAuditKey(body);
    if (body.data) storeValue(RECENT_DATA_KEY, body);
    if (isAuditing || key === auditedKey) return;
    auditedKey = key;
    if (!body.data) {
      return setChildren(
        panel,
        createEmptyState("Choose or upload data to see its contents and problems."),
      );
    }
    const missingNames = listDatasetNames(body).filter((name) => !hasDataset(form.catalog, name));
    if (missingNames.length) {
      const text = `The server's data sets do not include ${missingNames.join(", ")}. Upload it, or choose other data.`;
      return setChildren(panel, h("p.warning", null, text));
    }
    isAuditing = true;
    setChildren(panel, createSpinner("Reading the data…"));
    try {
      const audit = await fetchAudit(body, key);
      setChildren(panel, renderAudit(audit, form));
      if (String(audit.universes) !== String(form.catalog.universes)) {
        form.catalog.universes = audit.universes;
        form.redrawSelections();
      }
    } catch (error) {
      const retryAudit = () => {
        auditedKey = "";
        refreshAudit();
      };
      const remedies = createRemedyButtons(error instanceof Error ? error.message : "", form);
      setChildren(
        panel,
        createErrorAlert(error, remedies),
        h("div", null, createButton("Read the data again", retryAudit)),
      );
    }
    isAuditing = false;
    if (!signal.aborted) await refreshAudit();
  }

  form.onChange(refreshAudit);
  refreshAudit();
  return h("div.cards.form-layout", null, form.element, createCard({ title: "Audit" }, panel));
}
