import { serverInfo } from "#page/api/server.js";
import { createButton, h } from "#report/index.js";

const SECTIONS = [
  ["data", "Data"],
  ["new", "New run"],
  ["runs", "Runs"],
  ["formulas", "Formulas"],
  ["libraries", "Libraries"],
  ["jobs", "Jobs"],
];

/**
 * @param {string} currentSection
 * @param {() => unknown} onSignOut
 */
export function createNavigation(currentSection, onSignOut) {
  const links = SECTIONS.map(([section, text]) =>
    h("a", { href: `#/${section}`, "aria-current": section === currentSection && "page" }, text),
  );
  const href = serverInfo.ray_dashboard;
  return h(
    "nav",
    { "aria-label": "Main" },
    links,
    h("span.spacer"),
    href && h("a", { href, target: "_blank", rel: "noopener noreferrer" }, "Ray dashboard ↗"),
    createButton("Sign out", onSignOut),
  );
}
