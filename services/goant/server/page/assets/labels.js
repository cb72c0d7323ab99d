// The page's names for request fields and commands.

import { formatLabel } from "#report/index.js";

/** @type {Record<string, string>} Any other label is the field's name in words. */
const FIELD_LABELS = {
  adopted_on: "Adoption date",
  bar: "Bar length",
  columns: "Column names",
  encoding: "Text encoding",
  entries: "Entry ids",
  exclude: "Excluded symbols",
  expected_ic: "Expected IC",
  extend: "Extend comparison",
  factors: "Trial numbers",
  fields: "More fields",
  file: "Formula file",
  from_run: "Continue from",
  holdout: "Open the holdout",
  intraday: "Intraday data",
  joins: "Side tables",
  library: "Existing factors",
  library_formulas: "Existing formulas",
  library_values: "Existing factor values",
  long_short: "Long-short",
  neutralize: "Neutralise",
  operators: "Own operators",
  portfolio: "Portfolio rule",
  queen: "Allocator",
  sheets: "Tear sheets",
  step: "Step length",
  to: "Format",
  train: "Training period",
  trust_fields: "Trusted columns",
  values: "Write factor values",
  write: "Write a clean table",
};

/** @type {Record<string, string>} */
const COMMAND_TITLES = {
  "add-formulas": "Add formulas",
  "add-run": "Add a run",
  apply: "Orders",
  check: "Check data",
  compare: "Compare methods",
  eval: "Score formulas",
  "library add": "Add a run",
  "library list": "Entries",
  luck: "Permutation test",
  mine: "New run",
  refine: "Refine a formula",
  report: "Report file",
  rules: "Trading rule",
};

/** @param {string} name A field's name, or `options.NAME` for an option of the search method. */
export const getFieldLabel = (name) =>
  Object.hasOwn(FIELD_LABELS, name) ? FIELD_LABELS[name] : formatLabel(name.split(".").pop() ?? "");

/** @param {string} command */
export const getCommandTitle = (command) => COMMAND_TITLES[command] ?? formatLabel(command);

/** @param {unknown} value A setting's value, or a list of them. */
export const formatSetting = (value) =>
  [value ?? []]
    .flat()
    .map((item) => (typeof item === "object" ? JSON.stringify(item) : String(item)))
    .join(", ");
