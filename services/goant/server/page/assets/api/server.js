// The server's description and forms, which are fetched once after sign-in.

/** @import { FormField, ServerInfo } from "#page/types.js" */
import { fetchJson } from "#page/api/client.js";
import { registerFields } from "#page/api/messages.js";

/** @type {ServerInfo} */
export let serverInfo;
/** @type {Record<string, FormField[]>} The request fields of each command. */
export let formFields;

export async function loadServerDescription() {
  if (serverInfo) return;
  [serverInfo, formFields] = await Promise.all([fetchJson("v1/server"), fetchJson("v1/forms")]);
  registerFields(Object.values(formFields).flat());
}
