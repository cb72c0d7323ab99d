// The libraries: choosing or creating one, adding to it, and monitoring it.

/** @import { Body, LibraryEntry, View } from "#page/types.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { createDataJobView, createJobView } from "#page/jobs/view.js";
import { getCommandTitle } from "#page/labels.js";
import { formatLink } from "#page/links.js";
import { createDataNotices } from "#page/results/common.js";
import {
  createEntryRow,
  createEntrySection,
  createEntryTable,
} from "#page/views/library_entries.js";
import { createPageHeader, createViewTabs, createWelcomeCard } from "#page/widgets.js";
import {
  createCard,
  createEmptyState,
  createMonitoringView,
  h,
  readRoute,
  setChildren,
} from "#report/index.js";

const DESCRIPTION =
  "A library keeps the factors and models that you trade, and its monitor tests them for decay.";

/**
 * @param {HTMLElement} main
 * @param {string[]} names
 */
function renderLibraryList(main, names) {
  const run = readRoute().parameters.get("run");
  /** @type {(name: string, tab?: string) => string} */
  const formatLibraryLink = (name, tab) =>
    formatLink(["libraries", name, ...(tab ? [tab] : [])], run ? { run } : {});
  const input = h("input", {
    id: "library-name",
    required: true,
    pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,99}",
    autocomplete: "off",
  });
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = formatLibraryLink(input.value, "add-run");
  };
  const form = h(
    "form.card",
    { onsubmit },
    h("h3", null, "New library"),
    h(
      "div.field",
      null,
      h("label", { for: "library-name" }, "Library name"),
      input,
      h("small", null, "Letters, digits, _, - and . It is created with its first entry."),
    ),
    h("div", null, h("button.primary", { type: "submit" }, "Choose its entries")),
  );
  const items = names.map((name) =>
    h("li", null, h("a", { href: formatLibraryLink(name, run ? "add-run" : undefined) }, name)),
  );
  const list = names.length
    ? h("ul.links", null, items)
    : createEmptyState("There is no library yet. Name one to add a run or your own formulas.");
  const cards = h(
    "div.cards.form-layout",
    null,
    createCard({ title: run ? "Add the run to" : "Libraries" }, list),
    form,
  );
  setChildren(main, createPageHeader("Libraries", DESCRIPTION), h("section", null, cards));
}

/** @param {{added: LibraryEntry[], existing: number[], warnings: string[]}} adoption */
const renderAdoption = ({ added, existing, warnings }) => [
  h(
    "p.success",
    null,
    `Entries added: ${added.length}.${existing.length ? ` Already in the library: ${existing.length}.` : ""}`,
  ),
  createDataNotices({ warnings }),
  added.length > 0 &&
    h("div.card", null, createEntryTable(added.map((entry) => createEntryRow(entry)))),
];

/**
 * Returns the inputs that all active entries share. By name, they are the uploads' current versions.
 * @param {LibraryEntry[]} entries
 * @returns {Body}
 */
function findSharedInputs(entries) {
  const inputs = entries
    .filter(({ active }) => active)
    .map(({ provenance, settings }) =>
      JSON.stringify({ data: provenance.data, joins: settings.joins, intraday: settings.intraday }),
    );
  return new Set(inputs).size === 1 ? JSON.parse(inputs[0]) : {};
}

/**
 * @param {string} library
 * @param {string} tab
 * @param {LibraryEntry[]} entries
 * @param {AbortSignal} signal
 */
function createLibraryTab(library, tab, entries, signal) {
  const adoption = {
    command: tab,
    library,
    submitLabel: "Add to the library",
    renderResult: renderAdoption,
  };
  if (tab === "add-run") {
    const overrides = {
      run: {
        description:
          "A sealed holdout stays sealed. An opened one is scored again, which is logged.",
      },
      name: { description: "A prefix of the entries' names. Default: the run's name." },
    };
    const initialValues = { run: readRoute().parameters.get("run") };
    return createJobView(
      { ...adoption, usualFields: ["run", "include", "top", "name"], initialValues, overrides },
      signal,
    );
  }
  if (tab === "add-formulas") {
    const overrides = { trials: { description: "How many formulas you tried to find these." } };
    return createDataJobView(
      {
        ...adoption,
        usualFields: ["formulas", "data", "universe", "holdout_from", "trials", "file"],
        overrides,
      },
      signal,
    );
  }
  if (!entries.length) {
    const link = h(
      "a.primary",
      { href: formatLink(["libraries", library, "add-run"]) },
      "Add a run",
    );
    return h(
      "section",
      null,
      createWelcomeCard("No entries yet", "Add a finished run, or your own formulas.", link),
    );
  }
  if (tab !== "monitor") return createEntrySection(library, entries);
  return createJobView(
    {
      command: "monitor",
      library,
      usualFields: ["data", "joins", "false_alarm_rate", "holdout"],
      submitLabel: "Run the monitor",
      initialValues: findSharedInputs(entries),
      overrides: {
        data: {
          description: "Data that continues past the adoption dates. Default: each entry's own.",
        },
      },
      renderResult: (report, context) => createMonitoringView(report, context.signal),
    },
    signal,
  );
}

/** @type {View} */
export async function renderLibrariesView(main, signal, name, tab = "") {
  /** @type {string[]} */
  const names = await fetchJson("v1/libraries", { signal });
  if (!name) return renderLibraryList(main, names);
  const entries = names.includes(name)
    ? await fetchJson(`${formatApiPath("libraries", name)}?retired=true`, { signal })
    : [];
  /** @param {string} command */
  const formatTabLink = (command) => formatLink(["libraries", name, ...(command ? [command] : [])]);
  const links = ["", "add-run", "add-formulas", "monitor"].map((command) => [
    formatTabLink(command),
    command ? getCommandTitle(command) : "Entries",
  ]);
  const body = await createLibraryTab(name, tab, entries, signal);
  setChildren(
    main,
    createPageHeader(name, DESCRIPTION),
    createViewTabs(links, formatTabLink(tab)),
    body,
  );
}
