// Starts a run, a walk-forward, or a comparison of methods.

/** @import { Body, View } from "#page/types.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { serverInfo } from "#page/api/server.js";
import { submitOnce } from "#page/api/submission.js";
import {
  createAuditedLayout,
  DATA_FIELD_OVERRIDES,
  fetchInitialDataSettings,
  omitDefaults,
} from "#page/forms/data_form.js";
import { createForm } from "#page/forms/form.js";
import { followMethodOptions } from "#page/forms/method_options.js";
import { confirmOpening } from "#page/jobs/opening.js";
import { createDataJobView } from "#page/jobs/view.js";
import { getCommandTitle } from "#page/labels.js";
import { COMMAND_PATHS, formatLink } from "#page/links.js";
import { renderComparison } from "#page/results/comparison.js";
import { createPageHeader, createViewTabs } from "#page/widgets.js";
import { h, readRoute, setChildren } from "#report/index.js";

/** @type {Record<string, string>} */
const DESCRIPTIONS = {
  mine: "The search reads only the development window. Its holdout stays sealed until you open it.",
  "walk-forward":
    "Mines and fits before each test period, and joins those periods' out-of-sample scores.",
  compare:
    "Runs each method with each seed, on the same data and budget, and tests the differences.",
};
const DATA_FIELDS = ["data", "joins", "intraday", "universe", "holdout_from", "horizon"];

/**
 * Returns the settings of the run that the URL copies or continues, or else data settings.
 * @param {string} command
 * @param {AbortSignal} signal
 * @returns {Promise<Body>}
 */
async function fetchInitialValues(command, signal) {
  const { parameters } = readRoute();
  const [copiedId, continuedId] = [parameters.get("copy"), parameters.get("continue")];
  if (copiedId) {
    return omitDefaults(
      command,
      await fetchJson(formatApiPath("runs", copiedId, "request"), { signal }),
    );
  }
  if (!continuedId) return fetchInitialDataSettings(command, signal);
  const { settings, datasets } = await fetchJson(formatApiPath("runs", continuedId), { signal });
  const resetSettings = {
    holdout_from: null,
    method: null,
    options: null,
    queen: null,
    round_width: null,
  };
  return omitDefaults(command, {
    ...settings,
    ...resetSettings,
    data: datasets,
    from_run: continuedId,
  });
}

/**
 * @param {string} command
 * @param {AbortSignal} signal
 */
async function createRunForm(command, signal) {
  const isWalkForward = command === "walk-forward";
  const initialValues = await fetchInitialValues(command, signal);
  /** @param {Body} body */
  async function startRun(body) {
    if (body.holdout && !(await confirmOpening())) return false;
    const { id } = await submitOnce(
      isWalkForward ? "v1/walk-forwards" : "v1/runs?check=true",
      body,
    );
    if (!signal.aborted) location.hash = formatLink(["runs", id]);
    return true;
  }
  const stepFields = isWalkForward
    ? ["test_from", "step"]
    : initialValues.from_run
      ? ["from_run"]
      : [];
  const overrides = {
    ...DATA_FIELD_OVERRIDES,
    budget: {
      maximum: serverInfo.limits.budget,
      description: `The number of formulas to evaluate${isWalkForward ? " in each step" : ""}.`,
    },
    from_run: { description: "A finished run, whose best signals this run starts from." },
    queen: {
      description: `What divides the budget among the islands. Default: ${serverInfo.default_queen}.`,
    },
  };
  const options = {
    command,
    usualFields: [...DATA_FIELDS, "budget", "objective", "name", ...stepFields],
    submitLabel: isWalkForward ? "Start the walk-forward" : "Start the run",
    discardsDraft: true,
    initialValues,
    overrides,
  };
  const form = await createForm(options, startRun, signal);
  await followMethodOptions(form, signal);
  return h("section", null, createAuditedLayout(form, signal));
}

/** @param {AbortSignal} signal */
const createComparisonView = (signal) =>
  createDataJobView(
    {
      command: "compare",
      usualFields: [
        "data",
        "universe",
        "holdout_from",
        "methods",
        "presets",
        "seeds",
        "budget",
        "objective",
        "holdout",
        "extend",
        "rescore",
      ],
      overrides: {
        extend: {
          description: "Reuses the runs of an earlier result, whose Extend button fills this in.",
        },
      },
      submitLabel: "Compare",
      renderResult: renderComparison,
    },
    signal,
  );

/** @type {View} */
export async function renderNewRunView(main, signal, command = "mine") {
  if (!Object.hasOwn(DESCRIPTIONS, command)) throw new Error("There is no such page.");
  const body = await (command === "compare"
    ? createComparisonView(signal)
    : createRunForm(command, signal));
  const links = Object.keys(DESCRIPTIONS).map((name) => [
    formatLink(COMMAND_PATHS[name]),
    name === "mine" ? "Single run" : getCommandTitle(name),
  ]);
  setChildren(
    main,
    createPageHeader(getCommandTitle(command), DESCRIPTIONS[command]),
    createViewTabs(links, formatLink(COMMAND_PATHS[command])),
    body,
  );
}
