// JSON as people edit it.

/** As JSON.parse, but an integer too long for a double is written back with all its digits. */
export function parseJson(text) {
  if (!JSON.rawJSON || !/[^.\d]\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

export const pretty = (value) => JSON.stringify(value, null, 2);

/** Text as it is, and anything else as JSON. */
export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Whether a problem's path, such as `processes[run].exec`, is `outer` or something inside it. */
export function isWithin(inner, outer) {
  return inner === outer || inner.startsWith(`${outer}.`) || inner.startsWith(`${outer}[`);
}

/** Keys as the daemon spells them in a problem: an item of a list goes by its id if it has one. */
export function pathOf(root, keys) {
  let node = root;
  const steps = keys.map((key) => {
    node = node?.[key];
    if (typeof key !== "number") return `.${key}`;
    return `[${(typeof node?.id === "string" && node.id) || key}]`;
  });
  return steps.join("").replace(/^\./, "");
}
