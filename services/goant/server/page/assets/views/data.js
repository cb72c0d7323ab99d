// The data sets: uploading, replacing, deleting and checking them.

/** @import { Dataset, View } from "#page/types.js" */
/** @import { SelectedFile } from "#page/uploads/selection.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { serverInfo } from "#page/api/server.js";
import { fetchDatasets } from "#page/forms/choices.js";
import { createDataJobView } from "#page/jobs/view.js";
import { formatLink } from "#page/links.js";
import { renderAudit } from "#page/results/audit.js";
import { createFileButton, readDroppedFiles } from "#page/uploads/selection.js";
import { describeDatasetUsage, formatBytes, uploadFiles } from "#page/uploads/upload.js";
import {
  createActionButton,
  createErrorAlert,
  createPageHeader,
  createViewTabs,
  formatLocalTime,
  requestConfirmation,
} from "#page/widgets.js";
import {
  createEmptyState,
  createNotices,
  createTable,
  formatCount,
  formatInteger,
  h,
  setChildren,
} from "#report/index.js";

const TABS = [
  ["#/data", "Data sets"],
  ["#/data/check", "Check data"],
];

/** @param {(files: SelectedFile[]) => unknown} onSelect */
function createDropZone(onSelect) {
  const {
    upload_bytes: maxBytes,
    upload_files: maxFiles,
    extracted_bytes: maxExtracted,
  } = serverInfo.limits;
  const zone = h(
    "div.drop-zone",
    null,
    h("strong", null, "Drop prices, side tables, intraday data or holdings here"),
    h(
      "p",
      null,
      "CSV, Parquet, Excel and vendors' files are read as they were saved. Many files, a directory or an archive become one data set.",
    ),
    h(
      "div.controls",
      null,
      createFileButton("Upload files…", onSelect, { className: "primary" }),
      createFileButton("Upload a directory…", onSelect, { isDirectory: true }),
    ),
    h(
      "small",
      null,
      `Up to ${formatBytes(maxBytes)} and ${formatInteger(maxFiles)} files at a time, and ${formatBytes(maxExtracted)} after extraction.`,
    ),
  );
  zone.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("active");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("active"));
  zone.addEventListener("drop", async (event) => {
    event.preventDefault();
    zone.classList.remove("active");
    const files = event.dataTransfer ? await readDroppedFiles(event.dataTransfer) : [];
    if (files.length) onSelect(files);
  });
  return zone;
}

/** @param {Dataset} dataset */
const describeUpload = ({ name, skipped = [] }) => [
  h(
    "p.success",
    { role: "status" },
    `Uploaded ${name}. `,
    h("a", { href: formatLink(["new"], { data: name }) }, "Start a run on it"),
  ),
  createNotices(
    `Skipped ${formatCount(skipped.length, "file")} that cannot be data`,
    skipped.slice(0, 100),
  ),
];

/** @param {AbortSignal} signal */
async function createDatasetSection(signal) {
  const [statusPanel, listPanel] = [h("div.stack"), h("div")];

  /**
   * @param {SelectedFile[]} files
   * @param {string} [replacedName]
   */
  async function uploadAndList(files, replacedName) {
    setChildren(statusPanel);
    try {
      setChildren(statusPanel, (await uploadFiles(files, replacedName)).map(describeUpload));
    } catch (error) {
      setChildren(statusPanel, createErrorAlert(error));
    }
    await refreshList().catch(() => null);
  }

  /** @param {Dataset} dataset */
  function createRow({ name, bytes, entries, modified_at: time, uploaded }) {
    const deleteDataset = async () => {
      if (
        !(await requestConfirmation(
          `Delete ${name}?`,
          [await describeDatasetUsage(name)],
          "Delete",
        ))
      )
        return;
      await fetchJson(formatApiPath("datasets", name), { method: "DELETE" });
      await refreshList();
    };
    const actions = h(
      "div.controls.row-actions",
      null,
      h("a", { href: formatLink(["data", "check"], { data: name }) }, "Check"),
      h("a", { href: formatLink(["new"], { data: name }) }, "Mine"),
      uploaded &&
        createFileButton("Replace…", (files) => uploadAndList(files, name), { className: "link" }),
      uploaded && createActionButton("Delete…", statusPanel, deleteDataset, "link"),
    );
    const size = bytes === null ? formatCount(entries ?? 0, "item") : formatBytes(bytes);
    return [h("span.truncated", { title: name }, name), actions, size, formatLocalTime(time)];
  }

  async function refreshList() {
    const datasets = await fetchDatasets(signal);
    if (datasets.length) {
      const table = createTable(
        ["Name", "Actions", "Size", "Modified"],
        datasets.map(createRow),
        2,
      );
      return setChildren(listPanel, h("div.card", null, table));
    }
    const addSimulation = async () => {
      setChildren(
        statusPanel,
        describeUpload(await fetchJson("v1/simulations", { method: "POST" })),
      );
      await refreshList();
    };
    const button = createActionButton("try a simulated market", statusPanel, addSimulation, "link");
    setChildren(
      listPanel,
      createEmptyState("There is no data yet. Upload yours, or ", button, "."),
    );
  }

  await refreshList();
  return h("section", null, createDropZone(uploadAndList), statusPanel, listPanel);
}

/** @param {AbortSignal} signal */
const createCheckView = (signal) =>
  createDataJobView(
    {
      command: "check",
      usualFields: ["data", "joins", "intraday", "universe", "holdout_from", "write", "holdout"],
      submitLabel: "Check and keep the result",
      renderResult: (audit, { form }) => h("div.card", null, renderAudit(audit, form)),
    },
    signal,
  );

/** @type {View} */
export async function renderDataView(main, signal, tab) {
  const isCheck = tab === "check";
  const body = await (isCheck ? createCheckView : createDatasetSection)(signal);
  const header = isCheck
    ? createPageHeader(
        "Check data",
        "Fix what the audit finds here. A new run starts with these settings.",
        h("a.primary", { href: formatLink(["new"], { draft: String(Date.now()) }) }, "Start a run"),
      )
    : createPageHeader(
        "Data",
        "Replacing or deleting an upload never changes a run that has read it.",
      );
  setChildren(main, header, createViewTabs(TABS, TABS[Number(isCheck)][0]), body);
}
