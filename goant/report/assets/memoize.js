/**
 * Returns `compute` with a cache, for objects that never change.
 * @template {object} Key
 * @template Value
 * @param {(key: Key) => Value} compute
 * @returns {(key: Key) => Value}
 */
export function memoize(compute) {
  /** @type {WeakMap<Key, Value>} */
  const values = new WeakMap();
  return (key) => {
    if (!values.has(key)) values.set(key, compute(key));
    return /** @type {Value} */ (values.get(key));
  };
}
