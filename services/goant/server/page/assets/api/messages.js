// Rewrites the server's messages, which name options and commands, to name the page's fields and
// views. A field's label appears in curly quotes, by which `forms/remedies.js` finds it.

/** @import { FormField } from "#page/types.js" */
import { getCommandTitle, getFieldLabel } from "#page/labels.js";

const MESSAGE_KEYS = new Set([
  ...["error", "message", "problem", "problems", "warnings", "notes", "conversions"],
  ...["verdict", "headline", "details", "caption"],
]);
// These hold the user's own text, or thousands of rows without a message.
const SKIPPED_KEYS = new Set(["request", "settings", "factors", "map", "sheets", "ancestors"]);
const COMMAND_PATTERN = /`goant ((?:library |queen )?[a-z-]+)([^`]*)`/g;
const REST_HINT_PATTERN = / (?:GET )?\/(?:v1|openapi)\S* lists [^.]*\./;
const FLAG_PATTERN = /(?<=^|[\s(])`?(--[a-z][a-z-]*[a-z])\b`?/g;
// The ways in which a message names a setting. Each alternative captures the name.
const NAME_PATTERN = new RegExp(
  [
    /Setting '(\w+)'/,
    /`(data|joins|intraday|\w+_\w+)`/,
    /^([a-z]+)(?= (?:must|needs|requires|cannot) )/,
    /(?<=^|[\s(])([a-z_]+)=(?=['\d])/,
    /(?<=^|[\s(])([a-z]+_[a-z_]+)(?![\w'(=:])/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

/** @type {Map<string, string>} Each field's name, by that name and by its flag. */
const fieldNames = new Map();

/** @param {FormField[]} fields */
export function registerFields(fields) {
  for (const { name, flag } of fields) fieldNames.set(name, name).set(flag, name);
}

/** @param {string} name */
export const quoteFieldLabel = (name) => `“${getFieldLabel(name)}”`;

/** @param {string} flag One that no form has, such as --threads, is an option of `goant serve`. */
function translateFlag(flag) {
  const name = fieldNames.get(flag);
  return name ? quoteFieldLabel(name) : `the server's option ${flag}`;
}

/** @param {string} line */
function translateLine(line) {
  return line
    .replace(NAME_PATTERN, (text, ...groups) => {
      const name = fieldNames.get(groups.find(Boolean));
      return name ? quoteFieldLabel(name) + (text.endsWith("=") ? " " : "") : text;
    })
    .replace(COMMAND_PATTERN, (_, command, rest) => {
      const labels = (rest.match(/--[a-z-]+/g) ?? []).map(translateFlag).join(" and ");
      return `the ${getCommandTitle(command)} view${labels && ` with ${labels}`}`;
    })
    .replace(REST_HINT_PATTERN, "")
    .replace(FLAG_PATTERN, (_, flag) => translateFlag(flag))
    .replace(/(?<=^|\. )the (?=[A-Z][\w -]* view)/g, "The ")
    .replace(/\b[Pp]ass(?= “)/g, (verb) => (verb === "Pass" ? "Set" : "set"));
}

/**
 * An indented line quotes a formula, and is left as it is.
 * @param {string} message
 */
export const translateMessage = (message) => message.replace(/^(?! {2}).+/gm, translateLine);

/**
 * Translates each message in a response, in place.
 * @template Value
 * @param {Value} value
 */
export function translateMessages(value, isMessage = false) {
  const container = /** @type {Record<string, unknown>} */ (value);
  const isList = Array.isArray(value);
  if (typeof value !== "object" || !value) return value;
  if (isList && !isMessage && typeof value[0] !== "object") return value;
  for (const key of Object.keys(container)) {
    const item = container[key];
    const isMessageItem = isList ? isMessage : MESSAGE_KEYS.has(key);
    if (typeof item === "string" && isMessageItem) container[key] = translateMessage(item);
    else if (typeof item === "object" && !SKIPPED_KEYS.has(key)) {
      translateMessages(item, isMessageItem);
    }
  }
  return value;
}
