// Routes live in the fragment, as `#/chains/nightly?tab=forecast`, so every view has a link.

/** A template tag that percent-encodes each value: path`chains/${id}`. */
export function path(texts, ...values) {
  return String.raw({ raw: texts }, ...values.map(encodeURIComponent));
}

/** `?a=1`, without the entries that are empty. */
export function queryString(query = {}) {
  const entries = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return entries.length ? `?${new URLSearchParams(entries)}` : "";
}

export const chainHref = (id, query) => path`#/chains/${id}` + queryString(query);
export const monitorHref = (id) => path`#/monitors/${id}`;
export const runHref = (id, query) => path`#/runs/${id}` + queryString(query);

export function currentRoute() {
  const [, where, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { path: where, query: Object.fromEntries(new URLSearchParams(search)) };
}

/** This page's address with some of its query changed. */
export function hrefWith(changes) {
  const route = currentRoute();
  return `#/${route.path}${queryString({ ...route.query, ...changes })}`;
}

/** Change the query without adding a step to the browser's history. */
export function setQuery(changes) {
  history.replaceState(null, "", hrefWith(changes));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function go(href) {
  location.hash = href;
}

/** The value of the first pattern that fits, and what its `:names` stand for. */
export function matchRoute(routes, where) {
  const parts = where.split("/");
  for (const [pattern, value] of Object.entries(routes)) {
    const wanted = pattern.split("/");
    const fits = (part, index) => part.startsWith(":") || part === parts[index];
    if (wanted.length !== parts.length || !wanted.every(fits)) continue;
    const named = wanted.flatMap((part, index) =>
      part.startsWith(":") ? [[part.slice(1), decoded(parts[index])]] : [],
    );
    return [value, Object.fromEntries(named)];
  }
  return null;
}

function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // typed by hand, with a bare "%"
  }
}
