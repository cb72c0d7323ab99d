// Keeps a run form's method options in step with its method and objective.

/** @import { Form } from "#page/forms/types.js" */
import { fetchJson } from "#page/api/client.js";

/**
 * Resolves once the options of the initial method are in the form.
 * @param {Form} form
 * @param {AbortSignal} signal
 */
export async function followMethodOptions(form, signal) {
  let currentQuery = "";
  const refreshOptions = async () => {
    const { method = "goant", objective = "model" } = form.readBody(true);
    const query = String(
      new URLSearchParams({ method: String(method), objective: String(objective) }),
    );
    if (query === currentQuery) return;
    currentQuery = query;
    form.setOptionFields([]);
    const fields = await fetchJson(`v1/forms/options?${query}`, { signal });
    if (query === currentQuery) form.setOptionFields(fields);
  };
  form.onChange(() => refreshOptions().catch(form.showError));
  await refreshOptions();
}
