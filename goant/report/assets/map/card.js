// The Mental Map with its controls and explanation. Its axes and colors are in the URL.

/** @import { Run } from "#report/types.js" */
import {
  createCard,
  createDefinitionList,
  createEmptyState,
  createSelect,
} from "#report/components.js";
import { h, setChildren } from "#report/dom.js";
import { getSelectedTheme } from "#report/factors/columns.js";
import { formatCount, formatInteger, formatLabel } from "#report/format.js";
import { createAxisSelectors, DEFAULT_AXES, DESCRIPTOR_AXES } from "#report/map/axes.js";
import { createMapChart } from "#report/map/chart.js";
import { countThemes } from "#report/map/entries.js";
import { createLink, getChoice, setParameters, watchParameters } from "#report/route.js";
import { formatDateRange } from "#report/windows.js";

/**
 * @param {Run} run
 * @param {boolean} hasSheets
 */
function describeDots(run, hasSheets) {
  const { cells } = run.map;
  const action = hasSheets ? " Click one to open it." : "";
  if (!cells.length) return `Each is a formula. Those close together trade alike.${action}`;
  const unlocked = cells.filter((cell) => cell.trial);
  const displacedCount = unlocked.filter((cell) => cell.nearest?.displaced).length;
  return [
    `The search keeps its fittest formula for each kind of behaviour, in a cell. A dot is such a formula, or a locked factor.${action} `,
    unlocked.length > 0 && [
      createLink(
        { cell: unlocked[0].cell, factor: null },
        `${formatInteger(unlocked.length)} of ${formatCount(cells.length, "cell")}`,
      ),
      ` hold no locked factor: ${formatInteger(displacedCount)} were displaced by a similar, better one, and the rest score below the quality floor.`,
    ],
  ];
}

/**
 * Returns the card's `element`, and `update`, which shows a later state of a live run.
 * @param {Run} run
 * @param {AbortSignal} [signal] Ends the card's following of the URL.
 * @param {boolean} hasSheets Whether a dot opens its factor or its cell.
 */
export function createMapCard(run, signal, hasSheets = false) {
  const hasThemes = countThemes(run).size > 0;
  const colorNames = hasThemes ? ["theme", "score"] : ["score"];
  const [axisNames, body] = [[...DEFAULT_AXES], h("div.map")];
  const axisControls = createAxisSelectors(axisNames, () =>
    setParameters({ x: axisNames[0], y: axisNames[1] }),
  );
  const colorSelect = createSelect(
    colorNames.map((name) => [name, formatLabel(name)]),
    {
      "aria-label": "Colour by",
      onchange: (event) => setParameters({ color: event.currentTarget.value }),
    },
  );

  function renderMap(updatedRun = run) {
    run = updatedRun;
    colorSelect.value = getChoice("color", colorNames);
    ["x", "y"].forEach((name, i) => {
      axisNames[i] = getChoice(name, [DEFAULT_AXES[i], ...Object.keys(DESCRIPTOR_AXES)]);
      /** @type {HTMLSelectElement} */ (axisControls[i].control).value = axisNames[i];
    });
    if (!(run.map.cells.length || run.factors.some((factor) => factor.descriptor))) {
      setChildren(body, createEmptyState("There is nothing on the map."));
      return;
    }
    const options = {
      byTheme: colorSelect.value === "theme",
      theme: getSelectedTheme(run),
      hasSheets,
    };
    const explanation = createDefinitionList([
      ["Dots", describeDots(run, hasSheets)],
      ...["Across", "Up"].map((label, i) => [
        `${label}: ${formatLabel(axisNames[i]).toLowerCase()}`,
        DESCRIPTOR_AXES[axisNames[i]].meaning,
      ]),
    ]);
    setChildren(body, createMapChart(run, axisNames, options), explanation);
  }

  watchParameters(["x", "y", "color", "theme"], renderMap, signal);
  const controls = [hasThemes && h("label", null, "Colour", colorSelect), axisControls];
  const note =
    "The axes describe each formula with the sign that it is traded with. Outliers lie on the edge.";
  const element = createCard(
    {
      title: "Mental Map",
      dateRange: formatDateRange(run, "development"),
      controls,
      note,
      wide: true,
    },
    body,
  );
  return { element, update: renderMap };
}
