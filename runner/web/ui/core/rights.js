// @ts-check
// What the signed-in user may do. The daemon decides; this only keeps from offering the rest.

import { session } from "./session.js";

const LEVELS = ["read", "operate", "full"];

/** @returns {{access: string, scope: string[] | null} | null} */
const caller = () => session.instance;

/** @param {"operate" | "full"} access */
export const may = (access) => LEVELS.indexOf(caller()?.access ?? "full") >= LEVELS.indexOf(access);

/** Whether the user sees only some chains. */
export const isLimited = () => Boolean(caller()?.scope);
