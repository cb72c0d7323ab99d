// Turns selected files into datasets: checks the limits, asks for a name, and confirms a replacement.

/** @import { Dataset } from "#page/types.js" */
/** @import { SelectedFile } from "#page/uploads/selection.js" */
import { fetchJson, formatApiPath } from "#page/api/client.js";
import { serverInfo } from "#page/api/server.js";
import { transferFiles } from "#page/uploads/transfer.js";
import { requestConfirmation } from "#page/widgets.js";
import { compactList, formatCount, formatFixed, formatInteger, h } from "#report/index.js";

const MAX_SEPARATE_FILES = 20;
const BYTE_UNITS = ["bytes", "kB", "MB", "GB"];

/** @param {number} byteCount */
export function formatBytes(byteCount) {
  const power = Math.min(Math.floor(Math.log10(byteCount || 1) / 3), BYTE_UNITS.length - 1);
  return `${formatFixed(byteCount / 1000 ** power, power ? 1 : 0)} ${BYTE_UNITS[power]}`;
}

/** @param {string} path */
const findArchiveSuffix = (path) =>
  serverInfo.archive_suffixes.find((suffix) => path.toLowerCase().endsWith(suffix));

/**
 * Describes what happens to the runs and libraries that read a dataset, if it is replaced or deleted.
 * @param {string} name
 */
export async function describeDatasetUsage(name) {
  const { runs, libraries } = await fetchJson(formatApiPath("datasets", name));
  const users = compactList(
    runs.length > 0 && formatCount(runs.length, "run"),
    libraries.length > 0 &&
      `the ${libraries.length > 1 ? "libraries" : "library"} ${libraries.join(", ")}`,
  );
  return users.length
    ? `Its current content stays on the server for ${users.join(" and ")}, whose results do not change.`
    : "No run or library reads it, so its current content is removed from the server.";
}

/** @param {SelectedFile[]} files */
function checkLimits(files) {
  const { upload_bytes: maxBytes, upload_files: maxFiles } = serverInfo.limits;
  const byteCount = files.reduce((total, { file }) => total + file.size, 0);
  if (byteCount > maxBytes) {
    throw new Error(
      `An upload is limited to ${formatBytes(maxBytes)}; this is ${formatBytes(byteCount)}.`,
    );
  }
  if (files.length > maxFiles) {
    throw new Error(
      `An upload is limited to ${formatInteger(maxFiles)} files; this has ${formatInteger(files.length)}.`,
    );
  }
}

/**
 * @param {string} name
 * @param {SelectedFile[]} files
 * @param {boolean} isDirectory
 * @returns {Promise<Dataset[]>} Empty if the user declines to replace an existing dataset.
 */
async function uploadDataset(name, files, isDirectory) {
  /** @type {Dataset[]} */
  const datasets = await fetchJson("v1/datasets");
  const existing = datasets.find((dataset) => dataset.name === name);
  if (existing && !existing.uploaded) {
    throw new Error(`${name} belongs to the server's operator. Upload it under another name.`);
  }
  if (existing) {
    const usage = await describeDatasetUsage(name);
    if (!(await requestConfirmation(`Replace ${name}?`, [usage], "Replace"))) return [];
  }
  const formData = new FormData();
  for (const { path, file } of files) {
    if (isDirectory) formData.append("files", file, path);
    else formData.append("file", file, name);
  }
  const [method, path] = isDirectory
    ? ["PUT", formatApiPath("datasets", name)]
    : ["POST", "v1/datasets"];
  return [await transferFiles(name, method, `${path}?replace=${Boolean(existing)}`, formData)];
}

/**
 * @param {SelectedFile[]} files
 * @returns {Promise<{name: string, isSeparate: boolean} | null>}
 */
async function requestDatasetName(files) {
  const { path } = files[0];
  const isFlat = files.every((file) => !file.path.includes("/") && !findArchiveSuffix(file.path));
  const archiveStem =
    files.length === 1 ? path.slice(0, -(findArchiveSuffix(path)?.length ?? 0)) : "";
  const value = path.includes("/") ? path.split("/")[0] : archiveStem || "prices";
  const nameInput = h("input", {
    id: "dataset-name",
    value,
    required: true,
    pattern: "[^.\\/\\\\][^\\/\\\\]*",
  });
  const separateInput = h("input", { type: "checkbox" });
  separateInput.addEventListener("change", () => {
    nameInput.disabled = separateInput.checked;
  });
  const content = [
    `${files.length > 1 ? `The ${formatCount(files.length, "file")} are` : "Its contents are"} read together, as one data set. A file without a symbol column takes its symbol from its name.`,
    h("div.field", null, h("label", { for: "dataset-name" }, "Data set name"), nameInput),
    isFlat &&
      files.length <= MAX_SEPARATE_FILES &&
      h(
        "label.checkbox",
        null,
        separateInput,
        "Keep the files separate, as for prices and a side table",
      ),
  ];
  const isConfirmed = await requestConfirmation("Upload as one data set", content, "Upload");
  return isConfirmed ? { name: nameInput.value.trim(), isSeparate: separateInput.checked } : null;
}

/**
 * @param {SelectedFile[]} files
 * @param {string} [replacedName] The dataset that the files replace.
 * @returns {Promise<Dataset[]>} The new datasets.
 */
export async function uploadFiles(files, replacedName) {
  checkLimits(files);
  const { path } = files[0];
  const isDirectory = files.length > 1 || path.includes("/") || Boolean(findArchiveSuffix(path));
  if (replacedName) {
    /** @param {string} name */
    const getSuffix = (name) => name.toLowerCase().split(".").at(-1);
    // A file's name determines its reader, so a file of another format gets a directory.
    return uploadDataset(
      replacedName,
      files,
      isDirectory || getSuffix(path) !== getSuffix(replacedName),
    );
  }
  if (!isDirectory) return uploadDataset(path, files, false);
  const choice = await requestDatasetName(files);
  if (!choice?.isSeparate) return choice ? uploadDataset(choice.name, files, true) : [];
  const datasets = [];
  for (const file of files) datasets.push(...(await uploadDataset(file.path, [file], false)));
  return datasets;
}
