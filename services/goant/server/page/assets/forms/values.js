// Converts between a request's values and the text of a form's controls.

/** @import { FormField } from "#page/types.js" */
/** @import { RawValue } from "#page/forms/types.js" */
import { ApiError } from "#page/api/client.js";
import { isSelection } from "#page/forms/choices.js";
import { formatTick } from "#report/index.js";

// An item of these lists may contain a comma, so each has its own line.
const MULTILINE_FIELDS = new Set(["formulas", "library_formulas", "operators", "columns"]);
const NUMBER_PATTERN = /^[+-]?(\d+|\d{1,3}(,\d{3})+)?(\.\d*)?(e[+-]?\d+)?$/i;

/** @param {FormField} field */
export const isMultiline = (field) => MULTILINE_FIELDS.has(field.name);
/** @param {RawValue} rawValue */
export const isBlank = (rawValue) => !String(rawValue).trim();

/**
 * @param {FormField} field
 * @param {unknown} value
 * @returns {RawValue}
 */
export function formatValue(field, value) {
  const items = [value ?? []]
    .flat()
    .map((item) => (typeof item === "object" ? JSON.stringify(item) : String(item)));
  if (field.is_list && isSelection(field)) return items;
  return items.join(isMultiline(field) ? "\n" : ", ");
}

/**
 * @param {FormField} field
 * @param {string} text A number, which may have thousands separators or end in a percent sign.
 */
function parseNumber({ name, type, minimum, maximum }, text) {
  const digits = text.replace("−", "-").replace(/\s*%$/, "");
  const scale = text.endsWith("%") ? 100 : 1;
  const value =
    digits && NUMBER_PATTERN.test(digits) ? Number(digits.replaceAll(",", "")) / scale : NaN;
  const isInteger = type === "integer";
  const isValid = isInteger ? Number.isSafeInteger(value) : Number.isFinite(value);
  if (isValid && value >= (minimum ?? -Infinity) && value <= (maximum ?? Infinity)) return value;
  const hasMaximum = maximum !== null && maximum < 1e12;
  const range =
    minimum === null
      ? ""
      : hasMaximum
        ? ` from ${formatTick(minimum)} to ${formatTick(maximum)}`
        : ` of at least ${formatTick(minimum)}`;
  throw new ApiError(
    `Enter ${isInteger ? "an integer" : "a number"}${range}; got ${text}.`,
    422,
    name,
  );
}

/**
 * @param {FormField} field
 * @param {string} text
 */
function splitItems(field, text) {
  // Blank lines are kept, so that an error has the number of the line that the user sees.
  if (field.name === "formulas") return text.trimEnd().split("\n");
  // An indented line continues an operator's definition.
  const lineSeparator = field.name === "operators" ? /\n(?![ \t])/ : "\n";
  const items = text.split(isMultiline(field) ? lineSeparator : /[,，](?![^(]*\))/);
  return items.map((item) => item.trim()).filter(Boolean);
}

/**
 * Returns the request's value, or undefined for the default.
 * @param {FormField} field
 * @param {RawValue} rawValue
 * @throws {ApiError} If the value is invalid.
 */
export function parseValue(field, rawValue) {
  if (isBlank(rawValue)) {
    if (!field.is_required) return undefined;
    throw new ApiError(isSelection(field) ? "Choose a value." : "Enter a value.", 422, field.name);
  }
  /** @param {string} text */
  const parseItem = (text) => {
    if (field.type === "boolean") return text === "true";
    if (field.type === "integer" || field.type === "number") return parseNumber(field, text);
    return field.name === "market" && text.startsWith("{") ? JSON.parse(text) : text;
  };
  if (Array.isArray(rawValue)) return rawValue.map(parseItem);
  return field.is_list ? splitItems(field, rawValue).map(parseItem) : parseItem(rawValue.trim());
}
