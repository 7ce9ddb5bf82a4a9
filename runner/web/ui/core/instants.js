// @ts-check
// Times that people type, which are in the browser's zone.

/**
 * The instant of a `datetime-local` field, or undefined if it is empty.
 * @param {string | undefined} typed
 */
export const instantOf = (typed) => (typed ? new Date(typed).toISOString() : undefined);
