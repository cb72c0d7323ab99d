// DOM construction. Strings always become text nodes, so user input is never parsed as markup.

/** @import { Absent, Child, ElementOf, Properties } from "#report/dom-types.js" */

/**
 * Flattens `items`, and drops null, undefined, false and "".
 * @template Item
 * @param {...(Item | Absent | readonly (Item | Absent)[])} items
 * @returns {Item[]}
 */
export function compactList(...items) {
  const flattened = /** @type {unknown[]} */ (items).flat(Infinity);
  return /** @type {Item[]} */ (
    flattened.filter((item) => item != null && item !== false && item !== "")
  );
}

/** @param {readonly Child[]} children */
const listNodes = (children) => /** @type {(Node | string)[]} */ (compactList(children));

/**
 * @template {HTMLElement | SVGElement} Target
 * @param {Target} element
 * @param {Properties<Target> | Absent} properties An attribute that is null or false is not set.
 * @param {readonly Child[]} children
 */
export function updateElement(element, properties, children = []) {
  for (const [name, value] of Object.entries(properties || {})) {
    if (value == null || value === false) continue;
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    } else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...listNodes(children));
  return element;
}

/**
 * Creates an HTML element, as in hyperscript.
 * @template {string} Selector
 * @param {Selector} selector A tag and its classes, such as "p.note".
 * @param {Properties<ElementOf<Selector>> | Absent} [properties]
 * @param {...Child} children
 * @returns {ElementOf<Selector>}
 */
export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = /** @type {ElementOf<Selector> & HTMLElement} */ (document.createElement(tag));
  updateElement(element, properties, children).classList.add(...classes.filter(Boolean));
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Properties<SVGElementTagNameMap[Tag]> | Absent} [properties]
 * @param {...Child} children
 */
export function createSvgElement(tag, properties, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return updateElement(element, properties, children);
}

/**
 * @param {Element} element
 * @param {...Child} children
 */
export function setChildren(element, ...children) {
  element.replaceChildren(...listNodes(children));
}
