// Buttons for the fields that a message names: each applies the suggested value, or opens the field.

/** @import { FormField } from "#page/types.js" */
/** @import { Form } from "#page/forms/types.js" */
import { ApiError } from "#page/api/client.js";
import { acceptsUpload } from "#page/forms/choices.js";
import { getFieldLabel } from "#page/labels.js";
import { createButton, h } from "#report/index.js";

// A quoted label, and the word or quoted text that follows it.
const MENTION_PATTERN = /“([^”]+)”(?: (?:'([^']+)'|([^\s“]*[^\s“.,;:)])))?/g;
const PLACEHOLDER_PATTERN = /\b(NAME|SOURCE|UNIT|NEW_NAME|PATH|FILE|LENGTH|DAYS)\b/;

/**
 * Returns the value that a message suggests, if `word` is one and not the sentence's next word.
 * @param {FormField} field
 * @param {string} word
 */
function findSuggestedValue(field, word = "") {
  if (field.type === "boolean") return field.name === "holdout" ? null : "true";
  if (field.choices.length) return field.choices.includes(word) ? word : null;
  if (field.type === "date" || field.name === "as_of")
    return /^\d{4}-\d\d-\d\d$/.test(word) ? word : null;
  if (field.type !== "string" || acceptsUpload(field) || PLACEHOLDER_PATTERN.test(word))
    return null;
  return /[\d_:=/]/.test(word) || word === "gbk" ? word : null;
}

/**
 * Lists each mention of one of the form's fields, with any suggested value.
 * @param {string} message
 * @param {Form} form
 */
function listMentions(message, form) {
  const fieldsByLabel = new Map(
    form.listFields().map((field) => [getFieldLabel(field.name), field]),
  );
  const body = form.readBody(true);
  return [...message.matchAll(MENTION_PATTERN)].flatMap((match) => {
    const [, label, quotedWord, word] = match;
    const field = fieldsByLabel.get(label);
    if (!field) return [];
    // A message that starts with a setting reports its current value.
    const value = match.index ? findSuggestedValue(field, quotedWord ?? word) : null;
    const isCurrent = [body[field.name] ?? field.default]
      .flat()
      .map(String)
      .includes(value ?? "");
    return [{ field, value: isCurrent ? null : value }];
  });
}

/**
 * @param {string} message
 * @param {Form} form
 * @param {FormField} [adjacentField] The field that shows the buttons, and so needs no link.
 */
export function createRemedyButtons(message, form, adjacentField) {
  const mentions = listMentions(message, form).filter(
    ({ field, value }) => field !== adjacentField || value !== null,
  );
  const buttons = new Map();
  for (const { field, value } of mentions) {
    const label = getFieldLabel(field.name);
    if (value !== null) {
      const text = field.type === "boolean" ? `Turn on ${label}` : `Set ${label} to ${value}`;
      buttons.set(
        text,
        createButton(text, () => form.applyValue(field.name, value)),
      );
    } else if (!mentions.some((other) => other.field === field && other.value !== null)) {
      buttons.set(
        label,
        createButton(`Go to ${label}`, () => form.focusField(field.name)),
      );
    }
  }
  return buttons.size > 0 && h("div.controls.remedies", null, [...buttons.values()]);
}

/**
 * Returns the field that caused `error`. For a failure on the data, the server's `field` is a
 * guess, so a setting that the message cites with its value takes precedence.
 * @param {unknown} error
 * @param {Form} form
 */
export function findInvalidField(error, form) {
  if (!(error instanceof ApiError)) return null;
  const { message, field } = error;
  const entries = Object.entries(form.readBody(true));
  const words = message.split(/[\s,;:]|\.(?!\d)/);
  const citedEntry = entries.find(
    ([name, value]) => words.includes(name) && words.includes(String(value)),
  );
  if (citedEntry || (field && field !== "data")) return citedEntry?.[0] ?? field;
  const quotedEntry = entries.find(([, value]) =>
    [value].flat().some((item) => typeof item === "string" && message.includes(`'${item}'`)),
  );
  const mentionedNames = listMentions(message, form).map((mention) => mention.field.name);
  const setName = mentionedNames.find((name) => entries.some(([key]) => key === name));
  return quotedEntry?.[0] ?? setName ?? mentionedNames[0] ?? field;
}
