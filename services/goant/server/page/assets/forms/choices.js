// The options of each field that is a selection.

/** @import { Dataset, FormField, RunSummary } from "#page/types.js" */
/** @import { Catalog } from "#page/forms/types.js" */
import { fetchJson } from "#page/api/client.js";
import { serverInfo } from "#page/api/server.js";
import { formatLocalTime } from "#page/widgets.js";

/** @typedef {[value: string, text: string]} Option */

// A larger directory is offered only as a whole.
const MAX_EXPANDED_ENTRIES = 50;
const DATASET_FIELDS = new Set([
  ...["data", "joins", "intraday", "library", "library_values", "file", "market"],
  ...["benchmark", "benchmark_weights", "holdings"],
]);
const OTHER_SELECTION_FIELDS = new Set(["universe", "from_run", "run", "presets"]);

/** @param {FormField} field */
export const acceptsUpload = (field) => DATASET_FIELDS.has(field.name);
/** @param {FormField} field */
export const isSelection = (field) =>
  field.choices.length > 0 ||
  acceptsUpload(field) ||
  OTHER_SELECTION_FIELDS.has(field.name) ||
  (field.type === "boolean" && field.default === null);

/** @param {AbortSignal} signal */
export async function fetchDatasets(signal) {
  /** @type {Dataset[]} */
  const datasets = await fetchJson("v1/datasets", { signal });
  const largeDirectories = datasets.filter(({ entries }) => (entries ?? 0) > MAX_EXPANDED_ENTRIES);
  return datasets.filter(
    ({ name }) => !largeDirectories.some((d) => name.startsWith(`${d.name}/`)),
  );
}

/**
 * @param {Catalog} catalog
 * @param {string} name A data set, or a file in one that is listed only as a whole.
 */
export const hasDataset = ({ datasets }, name) =>
  datasets.some((dataset) => `${name}/`.startsWith(`${dataset.name}/`));

/**
 * Fetches what the selections among `fields` offer.
 * @param {FormField[]} fields
 * @param {AbortSignal} signal
 */
export async function fetchCatalog(fields, signal) {
  const needsRuns = fields.some(({ name }) => ["library", "from_run", "run"].includes(name));
  const [datasets, runs, libraries] = await Promise.all([
    fetchDatasets(signal),
    needsRuns ? fetchJson("v1/runs?status=finished&limit=1000", { signal }) : { items: [] },
    needsRuns ? fetchJson("v1/libraries", { signal }) : [],
  ]);
  return { datasets, runs: runs.items, libraries };
}

/** @type {(values: readonly string[], suffix?: string) => Option[]} */
const createOptions = (values, suffix = "") => values.map((value) => [value, `${value}${suffix}`]);

/** @type {(run: RunSummary) => Option} */
const createRunOption = ({ id, name, datasets, created_at: time }) => [
  id,
  `${name || `Run on ${datasets[0]}`} (${formatLocalTime(time)})`,
];

/**
 * @param {FormField} field
 * @param {Catalog} catalog
 * @returns {Option[]}
 */
export function listOptions(field, { datasets, runs, libraries, universes }) {
  const names = datasets.map(({ name }) => name);
  const builtinOptions = createOptions(serverInfo.builtin_libraries, " (built in)");
  switch (field.name) {
    case "universe":
      return [...createOptions(universes ?? []), ["all", "All symbols"]];
    case "queen":
      return createOptions(serverInfo.queens);
    case "presets":
      return createOptions(serverInfo.presets);
    case "market":
      return createOptions([
        ...serverInfo.markets,
        ...names.filter((name) => /\.toml$/i.test(name)),
      ]);
    case "from_run":
    case "run":
      return runs.map(createRunOption);
    case "file":
      return [...builtinOptions, ...createOptions(names)];
    case "library":
      return [
        ...builtinOptions,
        ...createOptions(libraries, " (library)"),
        ...runs.map(createRunOption),
        ...createOptions(names),
      ];
  }
  if (field.type === "boolean")
    return [
      ["true", "Yes"],
      ["false", "No"],
    ];
  return createOptions(acceptsUpload(field) ? names : field.choices.map(String));
}

/**
 * Returns the text of the option that selects nothing.
 * @param {FormField} field
 * @param {Catalog} catalog
 */
export function getBlankText(
  { name, description, section, is_required: isRequired },
  { universes },
) {
  // Data with `in_*` columns was selected with hindsight, so it requires an explicit universe.
  const needsUniverse =
    name === "universe" && universes?.some((column) => column.startsWith("in_"));
  if (isRequired || needsUniverse) return "Choose…";
  return name === "universe" || section === "Input files" || /Default/.test(description)
    ? "Default"
    : "None";
}
