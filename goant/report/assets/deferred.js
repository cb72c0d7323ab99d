// Work on an element that waits until the element is almost in view, or is printed.

/** @type {WeakMap<Element, () => void>} */
const pendingWork = new WeakMap();

/** @param {Element} element */
export function isInViewport(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return top < innerHeight && bottom > 0;
}

/** @param {Element} element Does its deferred work now, if it has any. */
export const completeDeferredWork = (element) => pendingWork.get(element)?.();

/**
 * @param {Element} element
 * @param {() => unknown} work
 * @param {string} rootMargin What is added to the viewport, as CSS margins.
 */
export function deferUntilVisible(element, work, rootMargin = "200px") {
  const observer = new IntersectionObserver(
    (entries) => entries.some((entry) => entry.isIntersecting) && completeDeferredWork(element),
    { rootMargin },
  );
  pendingWork.set(element, () => {
    observer.disconnect();
    pendingWork.delete(element);
    work();
  });
  observer.observe(element);
}

// Printing notifies no observer. A section creates charts, so sections go first.
addEventListener("beforeprint", () => {
  for (const selector of ["section", ".chart"]) {
    document.querySelectorAll(selector).forEach(completeDeferredWork);
  }
});
