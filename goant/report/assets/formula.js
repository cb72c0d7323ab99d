// Formulas, with their operators highlighted.

import { h } from "#report/dom.js";

/** @param {string} token An optional minus sign, then an operator's call or an operand. */
function renderToken(token) {
  const [, sign, name, remainder] = token.match(/^(-\(?)?(?:(\w+)\()?(.*)/) ?? [];
  return [h("span", null, sign, name && [h("b", null, name), "("], remainder), name && h("wbr")];
}

/**
 * Allows a line break after a bracket, but not after a minus sign, which a reader could then miss.
 * @param {string} text
 */
export function renderFormula(text) {
  const tokens = text.split(/((?:-\(?)?\w+\(|-\(?\w*(?=\S))/);
  return h(
    "code.formula",
    null,
    tokens.map((token, i) => (i % 2 ? renderToken(token) : token)),
  );
}
