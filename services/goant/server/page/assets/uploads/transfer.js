// Sends files to the server, with a dialog that shows the progress.

/** @import { Dataset } from "#page/types.js" */
import {
  createNetworkError,
  getAuthorizationHeader,
  parseErrorResponse,
} from "#page/api/client.js";
import { createProgressBar } from "#page/widgets.js";
import { createButton, createDialog, h, setChildren } from "#report/index.js";

/**
 * Uses XMLHttpRequest, because `fetch` does not report upload progress.
 * @param {string} name The dataset's name.
 * @param {string} method
 * @param {string} path
 * @param {FormData} formData
 * @returns {Promise<Dataset>} Rejects with an AbortError if the user cancels.
 */
export async function transferFiles(name, method, path, formData) {
  const request = new XMLHttpRequest();
  const dialog = createDialog("confirm upload", "Upload");
  const progressBar = createProgressBar(0, 1);
  const controls = h(
    "div.controls",
    null,
    createButton("Cancel", () => dialog.close()),
  );
  const heading = h("h2", null, `Uploading ${name}`);
  setChildren(dialog, h("div", null, heading, h("div.meter", null, progressBar), controls));
  dialog.addEventListener("close", () => request.abort());
  // A click outside the dialog must not cancel the upload.
  dialog.addEventListener("mousedown", (event) => event.stopImmediatePropagation(), true);
  dialog.showModal();
  const listeners = new AbortController();
  addEventListener("beforeunload", (event) => event.preventDefault(), { signal: listeners.signal });
  try {
    return await new Promise((resolve, reject) => {
      request.upload.onprogress = ({ loaded, total }) => {
        progressBar.value = loaded / (total || 1);
      };
      request.onabort = () => reject(new DOMException("The upload was cancelled.", "AbortError"));
      request.onerror = () => reject(createNetworkError());
      request.onload = () =>
        request.status === 201
          ? resolve(JSON.parse(request.responseText))
          : reject(parseErrorResponse(request.status, request.responseText));
      request.open(method, path);
      request.setRequestHeader("Authorization", getAuthorizationHeader());
      request.send(formData);
    });
  } finally {
    listeners.abort();
    dialog.close();
  }
}
