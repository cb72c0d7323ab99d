// Files that the user selects or drops, each with its path inside any selected directory.

import { createButton, h } from "#report/index.js";

/** @typedef {{path: string, file: File}} SelectedFile */

/**
 * Creates a button that opens the browser's file chooser.
 * @param {string} label
 * @param {(files: SelectedFile[]) => unknown} onSelect
 * @param {{isDirectory?: boolean, className?: string, description?: string}} options
 *   `description` is the accessible name.
 */
export function createFileButton(label, onSelect, { isDirectory, className, description } = {}) {
  const onchange = () => {
    const files = [...(input.files ?? [])];
    input.value = "";
    if (!files.length) return;
    onSelect(files.map((file) => ({ path: file.webkitRelativePath || file.name, file })));
  };
  const input = h("input", {
    type: "file",
    hidden: true,
    multiple: true,
    webkitdirectory: isDirectory,
    onchange,
  });
  const button = createButton(label, () => input.click(), className);
  button.ariaLabel = description ?? null;
  return h("span.file-button", null, button, input);
}

/**
 * @param {FileSystemEntry} entry
 * @returns {Promise<SelectedFile[]>}
 */
async function readEntry(entry) {
  if (entry.isFile) {
    const fileEntry = /** @type {FileSystemFileEntry} */ (entry);
    const file = await new Promise((resolve, reject) => fileEntry.file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = /** @type {FileSystemDirectoryEntry} */ (entry).createReader();
  const files = [];
  for (;;) {
    /** @type {FileSystemEntry[]} Each call returns one batch. */
    const entries = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!entries.length) return files;
    files.push(...(await Promise.all(entries.map(readEntry))).flat());
  }
}

/** @param {DataTransfer} dataTransfer */
export async function readDroppedFiles({ items }) {
  const selections = [...items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry?.isDirectory) return readEntry(entry);
    return file ? [{ path: file.name, file }] : [];
  });
  return (await Promise.all(selections)).flat();
}
