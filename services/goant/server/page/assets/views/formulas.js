// Work on a user's own formulas: scoring, refining, and evolving a trading rule.

/** @import { JobViewOptions } from "#page/jobs/view.js" */
/** @import { View } from "#page/types.js" */
import { createDataJobView } from "#page/jobs/view.js";
import { getCommandTitle } from "#page/labels.js";
import { COMMAND_PATHS, formatLink } from "#page/links.js";
import { renderEvaluation } from "#page/results/evaluation.js";
import { renderRefinement } from "#page/results/refinement.js";
import { renderRule } from "#page/results/rule.js";
import { createPageHeader, createViewTabs } from "#page/widgets.js";
import { readRoute, setChildren } from "#report/index.js";

/** @type {(JobViewOptions & {description: string})[]} */
const TOOLS = [
  {
    command: "eval",
    description: "Each is scored as written, on the development window, and gets a tear sheet.",
    usualFields: [
      "formulas",
      "data",
      "universe",
      "holdout_from",
      "horizon",
      "dialect",
      "file",
      "values",
    ],
    submitLabel: "Score the formulas",
    renderResult: renderEvaluation,
  },
  {
    command: "refine",
    description: "Searches for a better version of one formula, by replacing its parts.",
    usualFields: ["formula", "data", "universe", "holdout_from", "horizon", "budget", "holdout"],
    submitLabel: "Refine",
    renderResult: renderRefinement,
  },
  {
    command: "rules",
    description: "Evolves a buy and sell rule for one instrument, and compares it with holding it.",
    usualFields: ["data", "symbol", "style", "holdout_from", "holdout"],
    submitLabel: "Evolve a rule",
    renderResult: renderRule,
  },
];

/** @type {View} */
export async function renderFormulasView(main, signal, command = "eval") {
  const tool = TOOLS.find((options) => options.command === command);
  if (!tool) throw new Error("There is no such page.");
  const runId = readRoute().parameters.get("run");
  /** @param {string} name */
  const formatToolLink = (name) => formatLink(COMMAND_PATHS[name], runId ? { run: runId } : {});
  const links = TOOLS.map(({ command }) => [formatToolLink(command), getCommandTitle(command)]);
  const body = await createDataJobView(tool, signal);
  const description = `${tool.description}${runId ? " The data and scoring settings start as those of the run." : ""}`;
  setChildren(
    main,
    createPageHeader(getCommandTitle(command), description),
    createViewTabs(links, formatToolLink(command)),
    body,
  );
}
