// Places processes on a grid: each one column right of the last that it waits for.

/** `{places: Map(id -> {column, row}), edges: [{from, to, test}], columns, rows}` */
export function layOut(processes) {
  const ids = new Set(processes.map((process) => process.id));
  const edges = processes.flatMap(({ id, depends_on }) =>
    depends_on
      .filter(({ process }) => ids.has(process))
      .map(({ process, test }) => ({ from: process, to: id, test })),
  );
  const incoming = Map.groupBy(edges, (edge) => edge.to);
  const places = new Map();
  const columns = inColumns([...ids], edges, incoming);
  let rows = 0;
  for (const [column, members] of columns.entries()) {
    // As level with what it waits for as the others allow, which keeps crossings few.
    const wishes = members.map((id) => {
      const before = (incoming.get(id) ?? []).map((edge) => places.get(edge.from)?.row ?? 0);
      return { id, row: before.reduce((sum, row) => sum + row, 0) / (before.length || 1) };
    });
    let row = -1;
    for (const wish of wishes.sort((one, other) => one.row - other.row)) {
      row = Math.max(row + 1, Math.floor(wish.row));
      places.set(wish.id, { column, row });
    }
    rows = Math.max(rows, row + 1);
  }
  return { places, edges, columns: columns.length, rows };
}

function inColumns(ids, edges, incoming) {
  const outgoing = Map.groupBy(edges, (edge) => edge.from);
  const awaited = new Map(ids.map((id) => [id, incoming.get(id)?.length ?? 0]));
  const columns = [];
  let ready = ids.filter((id) => awaited.get(id) === 0);
  while (ready.length) {
    columns.push(ready);
    const leaving = ready.flatMap((id) => outgoing.get(id) ?? []);
    ready = [];
    for (const { to } of leaving) {
      awaited.set(to, awaited.get(to) - 1);
      if (awaited.get(to) === 0) ready.push(to);
    }
  }
  const inCycles = ids.filter((id) => awaited.get(id) > 0);
  return inCycles.length ? [...columns, inCycles] : columns;
}
