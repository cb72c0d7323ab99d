// A form built from the server's description of a request. Its draft survives Back and reload.

import { quoteFieldLabel } from "#page/api/messages.js";
/** @import { Body, FormField } from "#page/types.js" */
/** @import { Catalog, ControlContext, Form, FormOptions, RawValue } from "#page/forms/types.js" */
import { formFields } from "#page/api/server.js";
import { readStoredValue, storeValue } from "#page/api/storage.js";
import { fetchCatalog, isSelection } from "#page/forms/choices.js";
import { createField } from "#page/forms/field.js";
import { createRemedyButtons, findInvalidField } from "#page/forms/remedies.js";
import { createSection, revealField } from "#page/forms/sections.js";
import { formatValue, isBlank, parseValue } from "#page/forms/values.js";
import { getViewKey } from "#page/links.js";
import { createActionButton, createErrorAlert } from "#page/widgets.js";
import { createButton, h, setChildren } from "#report/index.js";

const OPTION_PREFIX = "options.";
const OPTION_SECTION = "Method options";

/**
 * @param {FormField[]} fields
 * @param {Body} body
 * @returns {Record<string, RawValue>}
 */
function convertToRawValues(fields, body) {
  const options = Object.entries(body.options ?? {});
  return Object.fromEntries([
    ...fields.map((field) => [field.name, formatValue(field, body[field.name])]),
    ...options.map(([name, value]) => [
      OPTION_PREFIX + name,
      Array.isArray(value) ? value : String(value ?? ""),
    ]),
  ]);
}

/**
 * @param {FormOptions} options
 * @param {(body: Body) => Promise<boolean>} onSubmit Resolves to false if the user declines.
 * @param {AbortSignal} signal
 * @returns {Promise<Form>}
 */
export async function createForm(options, onSubmit, signal) {
  const draftKey = `draft:${getViewKey()}`;
  const fields = formFields[options.command]
    .filter((field) => field.type !== "object")
    .map((field) => ({ ...field, ...options.overrides?.[field.name] }));
  /** @type {Catalog} */
  const catalog = { ...(await fetchCatalog(fields, signal)), universes: null };
  const initialValues = convertToRawValues(fields, options.initialValues ?? {});
  /** @type {Record<string, RawValue>} It also keeps the options of methods that are not selected. */
  let rawValues = readStoredValue(draftKey) ?? { ...initialValues };
  /** @type {Map<string, ReturnType<typeof createField>>} */
  const fieldViews = new Map();
  /** @type {Map<string, ReturnType<typeof createSection>>} */
  const sections = new Map();
  /** @type {(() => unknown)[]} */
  const changeListeners = [];
  const [usualPanel, sectionPanel, statusPanel] = [h("div.fields"), h("div"), h("div")];

  /** @type {ControlContext} */
  const context = {
    catalog,
    notifyChange: commitChange,
    showError,
    async reloadCatalog() {
      Object.assign(catalog, await fetchCatalog(fields, signal));
      form.redrawSelections();
    },
  };

  /** @param {FormField} field */
  function addField(field) {
    const view = createField(field, context);
    view.control.setValue(rawValues[field.name] ?? "");
    fieldViews.set(field.name, view);
    if (options.usualFields.includes(field.name)) return usualPanel.append(view.element);
    const section = sections.get(field.section) ?? createSection(field.section);
    if (!sections.has(field.section)) sectionPanel.append(section.element);
    sections.set(field.section, section);
    section.body.append(view.element);
  }

  function countChangedFields() {
    for (const { body, element, setChangedCount } of sections.values()) {
      const views = [...fieldViews.values()].filter((view) => body.contains(view.element));
      setChangedCount(views.filter(({ control }) => !isBlank(control.getValue())).length);
      element.hidden = views.length === 0;
    }
  }

  function storeDraft() {
    for (const [name, view] of fieldViews) {
      const value = view.control.getValue();
      if (String(value) !== String(rawValues[name] ?? "")) view.setError(null);
      rawValues[name] = value;
    }
    storeValue(draftKey, rawValues);
    countChangedFields();
  }

  function commitChange() {
    storeDraft();
    for (const listener of changeListeners) listener();
  }

  /** @param {Record<string, RawValue>} values */
  function replaceValues(values) {
    rawValues = { ...values };
    for (const [name, view] of fieldViews) view.control.setValue(rawValues[name] ?? "");
    clearErrors();
    commitChange();
  }

  function clearErrors() {
    setChildren(statusPanel);
    for (const view of fieldViews.values()) view.setError(null);
  }

  /** @param {unknown} error */
  function showError(error) {
    const view = fieldViews.get(findInvalidField(error, form) ?? "");
    const message = error instanceof Error ? error.message : "";
    const remedies = createRemedyButtons(message, form, view?.field);
    if (!view) return setChildren(statusPanel, createErrorAlert(error, remedies));
    const label = quoteFieldLabel(view.field.name);
    const summary = message.startsWith(label) ? message : `${label}: ${message}`;
    setChildren(statusPanel, createErrorAlert(summary));
    view.setError(message, remedies);
    revealField(view.element);
  }

  async function submitBody() {
    clearErrors();
    try {
      const isSubmitted = await onSubmit(form.readBody());
      if (isSubmitted && options.discardsDraft) storeValue(draftKey, null);
    } catch (error) {
      showError(error);
    }
  }

  const submitButton = createActionButton(options.submitLabel, statusPanel, submitBody, "primary");
  submitButton.type = "submit";
  const resetButton = createButton("Reset", () => replaceValues(initialValues), "link");
  const element = h(
    "form.card.settings",
    {
      novalidate: true,
      oninput: storeDraft,
      onchange: commitChange,
      // Enter in a field clicks the submit button, which does the work.
      onsubmit: (event) => event.preventDefault(),
      onkeydown: ({ key, ctrlKey, metaKey }) =>
        key === "Enter" && (ctrlKey || metaKey) && submitButton.click(),
    },
    options.introduction && h("p.introduction", null, options.introduction),
    usualPanel,
    sectionPanel,
    h("div.form-footer", null, statusPanel, h("div.controls", null, submitButton, resetButton)),
  );

  /** @type {Form} */
  const form = {
    element,
    catalog,
    showError,
    listFields: () => [...fieldViews.values()].map((view) => view.field),
    writeBody: (body) => replaceValues(convertToRawValues(fields, body)),
    onChange: (listener) => changeListeners.push(listener),
    readBody(skipInvalid = false) {
      /** @type {Record<string, any>} */
      const body = {};
      for (const [name, { field, control }] of fieldViews) {
        try {
          const value = parseValue(field, control.getValue());
          if (value === undefined) continue;
          if (!name.startsWith(OPTION_PREFIX)) body[name] = value;
          else body.options = { ...body.options, [name.slice(OPTION_PREFIX.length)]: value };
        } catch (error) {
          if (!skipInvalid) throw error;
        }
      }
      return body;
    },
    applyValue(name, text) {
      const { field } = /** @type {{field: FormField}} */ (fieldViews.get(name));
      const value = field.is_list ? [form.readBody(true)[name] ?? [], text].flat() : text;
      replaceValues({ ...rawValues, [name]: formatValue(field, value) });
      form.focusField(name);
    },
    focusField(name, position) {
      const view = fieldViews.get(name);
      if (view) revealField(view.element, position);
    },
    redrawSelections() {
      for (const { field, control } of fieldViews.values()) {
        if (isSelection(field)) control.setValue(control.getValue());
      }
    },
    setOptionFields(optionFields) {
      for (const name of fieldViews.keys())
        if (name.startsWith(OPTION_PREFIX)) fieldViews.delete(name);
      sections.get(OPTION_SECTION)?.body.replaceChildren();
      for (const field of optionFields)
        addField({ ...field, name: OPTION_PREFIX + field.name, section: OPTION_SECTION });
      countChangedFields();
    },
  };

  /** @param {FormField} field */
  const getSortKey = ({ name }) => options.usualFields.indexOf(name);
  for (const field of fields.toSorted((a, b) => getSortKey(a) - getSortKey(b))) addField(field);
  countChangedFields();
  return form;
}
