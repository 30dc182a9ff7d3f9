// Computes the difference between two results, as edits that a client applies in order.

/** Works like `Array.splice`: at position `at`, it removes `remove` rows and inserts these. */
export interface Edit<Row> {
  readonly at: number;
  remove: number;
  readonly insert: Row[];
}

/** Lists each row's positions in descending order, so that `pop` takes the earliest. */
function placesOf(rows: readonly string[]): Map<string, number[]> {
  const places = new Map<string, number[]>();
  for (let at = rows.length - 1; at >= 0; at--) {
    const known = places.get(rows[at]!);
    if (known) known.push(at);
    else places.set(rows[at]!, [at]);
  }
  return places;
}

/** Rows are compared as text. A row that is in both is left alone, unless it has moved. */
export function editsBetween(before: readonly string[], after: readonly string[]): Edit<string>[] {
  const oldPlaces = placesOf(before);
  const newPlaces = placesOf(after);
  const edits: Edit<string>[] = [];
  let open: Edit<string> | undefined;
  let from = 0;
  let to = 0;
  while (from < before.length || to < after.length) {
    const old = before[from];
    const fresh = after[to];
    // Each of the two rows is looked for in the other result. The one that lies further ahead has moved, come or gone.
    const oldAhead = old === undefined ? -1 : (newPlaces.get(old)?.at(-1) ?? Infinity) - to;
    const freshAhead = fresh === undefined ? -1 : (oldPlaces.get(fresh)?.at(-1) ?? Infinity) - from;
    if (old === fresh) open = undefined;
    else if (!open) {
      open = { at: to, remove: 0, insert: [] };
      edits.push(open);
    }
    if (old === fresh || oldAhead >= freshAhead) {
      oldPlaces.get(before[from++]!)!.pop();
      if (open) open.remove++;
    }
    if (old === fresh || oldAhead < freshAhead) {
      newPlaces.get(after[to++]!)!.pop();
      open?.insert.push(fresh!);
    }
  }
  return edits;
}
