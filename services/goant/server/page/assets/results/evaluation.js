// Scored formulas, below the error of each line that was skipped.

/** @import { ResultContext } from "#page/jobs/view.js" */
/** @import { Report } from "#report/types.js" */
import { createRemedyButtons } from "#page/forms/remedies.js";
import {
  createButton,
  createMetadataLine,
  createReportView,
  formatCount,
  h,
} from "#report/index.js";

/** @typedef {{line: number, column: number | null, text: string, message: string}} LineError */

/**
 * Marks the character at `column`. Unlike a caret on another line, that is right in any font.
 * @param {LineError} error
 */
function renderMarkedLine({ text, column }) {
  if (column === null) return h("code.excerpt", null, text);
  const characters = [...text];
  const [before, after] = [characters.slice(0, column - 1), characters.slice(column)];
  const mark = h("mark", null, characters[column - 1] ?? " ");
  return h("code.excerpt", null, before.join(""), mark, after.join(""));
}

/**
 * @param {LineError} error
 * @param {ResultContext} context
 */
function renderLineError(error, { job, form }) {
  const { line, column, message } = error;
  const selectError = () => {
    if (!form.readBody(true).formulas) form.writeBody(job.request);
    form.focusField("formulas", { line, column: column ?? 1 });
  };
  const link = createButton(`Line ${line}`, selectError, "link");
  return h(
    "li",
    null,
    link,
    `: ${message}`,
    renderMarkedLine(error),
    createRemedyButtons(message, form),
  );
}

/**
 * @param {{report: Report | null, errors: LineError[]}} result
 * @param {ResultContext} context
 */
export function renderEvaluation({ report, errors }, context) {
  const title = `${formatCount(errors.length, "line")} could not be scored.`;
  const items = errors.map((error) => renderLineError(error, context));
  return [
    errors.length > 0 &&
      h(
        "div.notices.bad.line-errors",
        { role: "alert" },
        h("strong", null, title),
        h("ul", null, items),
      ),
    report && [createMetadataLine(report), createReportView(report, context.signal)],
  ];
}
