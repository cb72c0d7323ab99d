// One field of a form: its label, control, help and error.

/** @import { FormField } from "#page/types.js" */
/** @import { Control, ControlContext } from "#page/forms/types.js" */
import { translateMessage } from "#page/api/messages.js";
import { acceptsUpload, isSelection } from "#page/forms/choices.js";
import { createSelectionControl } from "#page/forms/selection_control.js";
import { formatValue, isMultiline } from "#page/forms/values.js";
import { getFieldLabel } from "#page/labels.js";
import { renderMessage } from "#page/widgets.js";
import { h, setChildren } from "#report/index.js";

const FORMULA_FIELDS = new Set(["formula", "label"]);
/** @type {Record<string, string>} */
const EXAMPLES = {
  formulas: "reversal: -ts_pct(close, 5)\n-ts_corr(high, volume, 10)",
  formula: "-ts_corr(high, volume, 10)",
  operators: "zdelta(x, w) = ts_zscore(ts_delta(x, 1), w)",
  columns: "close=px_last",
  fields: "pe:none, market_value:money",
  neutralize: "industry, size",
  methods: "goant, gp, random",
};

/**
 * @param {FormField} field
 * @param {Record<string, string>} attributes
 * @returns {Control}
 */
function createCheckbox(field, attributes) {
  const element = h("input", { ...attributes, type: "checkbox" });
  let rawValue = "";
  element.addEventListener("input", () => {
    rawValue = String(element.checked);
  });
  return {
    element,
    getValue: () => rawValue,
    setValue(value) {
      rawValue = String(value);
      element.checked = rawValue ? rawValue === "true" : field.default === true;
    },
  };
}

/**
 * @param {FormField} field
 * @param {Record<string, string>} attributes
 * @returns {Control}
 */
function createTextControl(field, attributes) {
  const example = EXAMPLES[field.name];
  const defaultText =
    field.type === "date" ? "YYYY-MM-DD" : String(formatValue(field, field.default));
  const element = h(isMultiline(field) ? "textarea" : "input", {
    ...attributes,
    class: FORMULA_FIELDS.has(field.name) && "code",
    placeholder: example
      ? `${isMultiline(field) ? "# For example:\n" : "e.g. "}${example}`
      : defaultText,
    rows: isMultiline(field) && (field.name === "formulas" ? 6 : 2),
    autocomplete: "off",
    spellcheck: "false",
  });
  return {
    element,
    getValue: () => element.value,
    setValue(value) {
      element.value = String(value);
    },
  };
}

/**
 * @param {FormField} field
 * @param {ControlContext} context
 */
export function createField(field, context) {
  const id = `field-${field.name}`;
  const attributes = { id, name: field.name, "aria-describedby": `${id}-help` };
  const isCheckbox = field.type === "boolean" && !isSelection(field);
  const control = isSelection(field)
    ? createSelectionControl(field, attributes, context)
    : (isCheckbox ? createCheckbox : createTextControl)(field, attributes);
  const label = h("label", { for: id }, getFieldLabel(field.name));
  const errorPanel = h("div.field-error");
  // Backticks mark code in a description.
  const help = translateMessage(field.description)
    .split("`")
    .map((text, i) => (i % 2 ? h("code", null, text) : text));
  const isWide =
    isMultiline(field) ||
    FORMULA_FIELDS.has(field.name) ||
    (acceptsUpload(field) && field.is_required);
  const element = h(
    isWide ? "div.field.full-width" : "div.field",
    null,
    isCheckbox ? h("div.checkbox", null, control.element, label) : [label, control.element],
    h("div", { id: `${id}-help` }, errorPanel, h("small", null, help)),
  );
  return {
    field,
    control,
    element,
    /**
     * @param {string | null} message
     * @param {import("#report/dom-types.js").Child} [remedies]
     */
    setError(message, remedies) {
      setChildren(errorPanel, message && renderMessage(message), remedies);
      element.classList.toggle("invalid", message !== null);
      for (const input of element.querySelectorAll("[name]")) input.ariaInvalid = message && "true";
    },
  };
}
