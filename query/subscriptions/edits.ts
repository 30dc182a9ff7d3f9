// The difference between two results, as steps that a client takes in turn.

/** At place `at`, take out `remove` rows and put in these. */
export interface Edit<Row> {
  readonly at: number;
  remove: number;
  readonly insert: Row[];
}

/** The places of each row, the first one last. */
function placesOf(rows: readonly string[]): Map<string, number[]> {
  const places = new Map<string, number[]>();
  for (let at = rows.length - 1; at >= 0; at--) if (!places.get(rows[at]!)?.push(at)) places.set(rows[at]!, [at]);
  return places;
}

/** Rows are compared as text. A row that is in both is left alone, unless it has moved. */
export function editsBetween(before: readonly string[], after: readonly string[]): Edit<string>[] {
  const [oldPlaces, newPlaces] = [placesOf(before), placesOf(after)];
  const edits: Edit<string>[] = [];
  let open: Edit<string> | undefined;
  for (let [from, to] = [0, 0]; from < before.length || to < after.length; ) {
    const [old, fresh] = [before[from], after[to]];
    // How far each lies ahead on the other side. The one that is further is the one that has moved, come or gone.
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
