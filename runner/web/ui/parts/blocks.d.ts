// The types of blocks.js, as far as the checked files use it.

type Content = unknown;

export function heading(parts: { title: Content; about?: Content; actions?: Content }): Content;
export function card(
  header: { title?: string; note?: Content; tools?: Content },
  ...content: Content[]
): Content;
export function table<Row>(
  columns: { label: string; class: string; cell: (row: Row) => Content }[],
  rows: Row[],
  keyOf: (row: Row) => string,
): Content;
export function rowTitle(label: string, href: string, detail?: Content): Content;
export function twoLines(first: Content, second?: Content): Content;
export function empty(iconName: string, title: string, ...explanation: Content[]): Content;
export function callout(tone: string, title: Content, ...content: Content[]): Content;
export function ago(instant: string): Content;
export function at(instant: string): Content;
