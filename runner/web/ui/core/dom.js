// Pages describe themselves with `h`, and `render` makes the document match.
//
// Only what differs is touched, so a live update leaves focus, selection and scrolling alone.
// Strings become text nodes: nothing here parses HTML.

const SVG = "http://www.w3.org/2000/svg";
const PROPERTIES = new Set(["value", "checked"]);
const viewOf = new WeakMap();
const childrenOf = new WeakMap();

class View {
  constructor(selector, props, children) {
    const [tag, ...classes] = selector.split(".");
    const { key, oncreate, ...rest } = props;
    const names = [...classes, props.class].filter(Boolean).join(" ");
    Object.assign(this, { tag, key, oncreate, children, props: { ...rest, class: names || null } });
  }
}

/**
 * `h("a.button", {href}, "Open")`. Children are views, text, DOM nodes, lists of these, or a
 * null or false for nothing. `key` tells the items of a list apart; `oncreate` gets the element.
 */
export function h(selector, ...rest) {
  const props = rest[0]?.constructor === Object ? rest.shift() : {};
  return new View(selector, props, rest);
}

export function render(parent, ...children) {
  const before = childrenOf.get(parent) ?? new Map();
  const after = new Map();
  for (const [slot, child] of slots(children, "")) {
    after.set(slot, patch(before.get(slot), child, parent));
  }
  for (const [slot, node] of before) {
    if (after.get(slot) !== node && node.parentNode === parent) node.remove();
  }
  let next = parent.firstChild;
  for (const node of after.values()) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
  childrenOf.set(parent, after);
}

/** An element for code that goes on to manage it by hand. */
export function build(view) {
  return patch(undefined, view, document.body);
}

// A child that is absent keeps its place, so that its siblings are not taken for one another.
function* slots(children, prefix) {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* slots(child, `${prefix}${index}/`);
    else if (child instanceof View) yield [`${prefix}${child.key ?? index} ${child.tag}`, child];
    else if (child instanceof Node) yield [`${prefix}${index} #node`, child];
    else if (child != null && child !== false) yield [`${prefix}${index} #text`, String(child)];
  }
}

function patch(node, child, parent) {
  if (child instanceof Node) return child;
  if (typeof child === "string") {
    if (node && node.data !== child) node.data = child;
    return node ?? new Text(child);
  }
  const element = node ?? create(child, parent);
  const before = viewOf.get(element);
  if (before === child) return element; // a page may keep a large view that has not changed
  render(element, ...child.children);
  for (const name of Object.keys({ ...before?.props, ...child.props })) {
    const [old, value] = [before?.props[name], child.props[name]];
    if (old !== value) setProp(element, name, value, old);
  }
  viewOf.set(element, child);
  return element;
}

function create({ tag, oncreate }, parent) {
  const isSvg = tag === "svg" || parent.namespaceURI === SVG;
  const element = isSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
  if (oncreate) queueMicrotask(() => oncreate(element));
  return element;
}

function setProp(element, name, value, old) {
  if (name === "style") {
    for (const property of Object.keys({ ...old, ...value })) {
      const wanted = value?.[property] ?? "";
      if (old?.[property] !== wanted) element.style.setProperty(property, wanted);
    }
  } else if (name.startsWith("on") || PROPERTIES.has(name)) {
    if (element[name] !== value) element[name] = value ?? null;
  } else if (value == null || (value === false && !name.startsWith("aria-"))) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value);
  }
}
