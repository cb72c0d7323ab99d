// The URL of each view.

/** @import { Job } from "#page/types.js" */
import { readRoute } from "#report/index.js";

/** The query keys that give a form its initial values. Each value has its own draft. */
export const PRESET_KEYS = ["data", "copy", "continue", "run", "draft"];
/** @type {Record<string, string[]>} The path of each command that has no run or library. */
export const COMMAND_PATHS = {
  check: ["data", "check"],
  mine: ["new"],
  "walk-forward": ["new", "walk-forward"],
  compare: ["new", "compare"],
  eval: ["formulas"],
  refine: ["formulas", "refine"],
  rules: ["formulas", "rules"],
};

/**
 * @param {readonly string[]} segments
 * @param {Record<string, string>} query
 */
export function formatLink(segments, query = {}) {
  const parameters = new URLSearchParams(query);
  return `#/${segments.map(encodeURIComponent).join("/")}${parameters.size ? "?" : ""}${parameters}`;
}

/** @param {Job} job */
export function formatJobLink({ id, kind, run, library }) {
  if (run) return formatLink(["runs", run, kind === "report" ? "report-file" : kind], { job: id });
  return formatLink(library ? ["libraries", library, kind] : COMMAND_PATHS[kind], { job: id });
}

export const readPathSegments = () =>
  readRoute().path.split("/").filter(Boolean).map(decodeURIComponent);

/** Returns a text that changes when the current view must be rendered again. */
export function getViewKey() {
  const { path, parameters } = readRoute();
  return JSON.stringify([path, ...PRESET_KEYS.map((key) => parameters.get(key))]);
}
