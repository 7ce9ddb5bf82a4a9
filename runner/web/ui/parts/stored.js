// @ts-check
// Reading and changing a chain or monitor that is kept in the store.

import { get, send } from "../core/api.js";
import { path } from "../core/router.js";

/** @typedef {{id: string, kind: string, version: string, document: Record<string, unknown>}} Stored */

/**
 * @param {string} id
 * @returns {Promise<Stored>}
 */
export const loadStored = (id) => get(path`stored/${id}`);

/**
 * Replace a document. It fails with status 412 if it has been changed since `stored` was read.
 * @param {Stored} stored
 * @param {string | object} document
 */
export function replaceStored({ kind, id, version }, document) {
  return send("PUT", path`${kind}s/${id}`, document, { "If-Match": `"${version}"` });
}

/**
 * @param {string} id
 * @param {boolean} isDisabled
 */
export async function setDisabled(id, isDisabled) {
  const stored = await loadStored(id);
  await replaceStored(stored, { ...stored.document, disable: isDisabled || undefined });
}
