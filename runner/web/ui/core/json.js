// JSON as people edit it.

const TOKEN = /"(?:[^"\\]|\\.)*"|[{}[\],]|[^\s"{}[\],:]+/g;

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

/** The line of valid JSON text that comes nearest to a problem's path. */
export function lineOf(text, wanted) {
  const root = JSON.parse(text);
  const keys = []; // null where an object's next key is still to come
  let best = { length: 0, index: 0 };
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    const last = keys.length - 1;
    if (token === "}" || token === "]") keys.pop();
    else if (token === ",") keys[last] = typeof keys[last] === "number" ? keys[last] + 1 : null;
    else {
      if (keys[last] === null) keys[last] = JSON.parse(token);
      const here = pathOf(root, keys);
      if (here.length > best.length && isWithin(wanted, here))
        best = { length: here.length, index };
      if (token === "{" || token === "[") keys.push(token === "[" ? 0 : null);
    }
  }
  return text.slice(0, best.index).split("\n").length;
}
