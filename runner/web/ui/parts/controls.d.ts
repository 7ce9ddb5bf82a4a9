// The types of controls.js, as far as the checked files use it.

type Props = Record<string, unknown>;

export function button(label: string, props: Props): unknown;
export function writeButton(label: string, props: Props): unknown;
export function field(label: string, props: Props & { name: string }): unknown;
export function checkbox(label: string, props: Props): unknown;
export function searchField(label: string, props: Props): unknown;
export function choices(look: string, key: string, options: Props[]): unknown;
export function searchBox(label: string): unknown;
export function stateFilter(found: { counts: Record<string, number> }, states: string[]): unknown;
export function offsetOf(query: Props): number;
export function pager(offset: number, size: number, total: number): unknown;
