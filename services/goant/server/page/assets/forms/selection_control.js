// A control with one select for each value, and for a dataset, a button that uploads one.

/** @import { FormField } from "#page/types.js" */
/** @import { Control, ControlContext } from "#page/forms/types.js" */
import { acceptsUpload, getBlankText, listOptions } from "#page/forms/choices.js";
import { getFieldLabel } from "#page/labels.js";
import { createFileButton } from "#page/uploads/selection.js";
import { uploadFiles } from "#page/uploads/upload.js";
import { createButton, createSelect, h, setChildren } from "#report/index.js";

/**
 * @param {FormField} field
 * @param {Record<string, string>} attributes Those of the first select.
 * @param {ControlContext} context
 * @returns {Control}
 */
export function createSelectionControl(field, attributes, context) {
  const element = h("div.selection");
  const label = getFieldLabel(field.name);
  const defaultValue = !field.is_list && field.default !== null ? String(field.default) : "";
  /** @type {string[]} */
  let values = [];

  /**
   * @param {string[]} newValues
   * @param {number} focusIndex
   */
  function changeValues(newValues, focusIndex) {
    values = newValues;
    renderRows(focusIndex);
    context.notifyChange();
  }

  /** @param {import("#page/uploads/selection.js").SelectedFile[]} files */
  async function uploadAndSelect(files) {
    try {
      const names = (await uploadFiles(files)).map(({ name }) => name);
      if (!names.length) return;
      await context.reloadCatalog();
      const keptValues = field.is_list && field.name !== "data" ? values.filter(Boolean) : [];
      changeValues(field.is_list ? [...new Set([...keptValues, ...names])] : names.slice(-1), 0);
    } catch (error) {
      context.showError(error);
    }
  }

  /**
   * @param {string} value
   * @param {number} index
   */
  function createRow(value, index) {
    const options = listOptions(field, context.catalog);
    if (value && !options.some(([optionValue]) => optionValue === value)) {
      options.unshift([value, value.startsWith("{") ? "The run's own profile" : value]);
    }
    if (!defaultValue)
      options.unshift(["", index ? "Choose…" : getBlankText(field, context.catalog)]);
    const properties = index ? { "aria-label": `${label} ${index + 1}` } : attributes;
    const select = createSelect(options, properties, value || defaultValue);
    select.addEventListener("change", (event) => {
      event.stopPropagation();
      changeValues((values.length ? values : [""]).with(index, select.value), index);
    });
    const removeButton = createButton("×", () => changeValues(values.toSpliced(index, 1), 0));
    removeButton.ariaLabel = `Remove ${label} ${index + 1}`;
    const description = `Upload ${label.toLowerCase()}`;
    const uploadButton =
      acceptsUpload(field) && createFileButton("Upload…", uploadAndSelect, { description });
    return h("div", null, select, index ? removeButton : uploadButton);
  }

  function renderRows(focusIndex = -1) {
    const selects = () => [...element.querySelectorAll("select")];
    if (focusIndex < 0) focusIndex = selects().findIndex((select) => select.matches(":focus"));
    const addButton = createButton(
      "Add another",
      () => changeValues([...values, ""], values.length),
      "link",
    );
    addButton.ariaLabel = `Add to ${label.toLowerCase()}`;
    setChildren(
      element,
      (values.length ? values : [""]).map(createRow),
      field.is_list && values.at(-1) && addButton,
    );
    selects()[focusIndex]?.focus({ preventScroll: true });
  }

  return {
    element,
    getValue: () => (field.is_list ? values.filter(Boolean) : (values[0] ?? "")),
    setValue(value) {
      values = [value].flat().filter(Boolean);
      renderRows();
    },
  };
}
