import type { PostgresType } from '../../schema/postgres-type.ts';
import { labelsIn, labelsOf } from '../catalog/labels.ts';
import type { Cells } from '../protocol/cells.ts';

/** Finds the values of one streamed column that have a label which the column's schema lacks. */
export class LabelCheck {
  private readonly labels: ReadonlySet<string>;
  /** The bytes of the labels by their length, so that checking a plain enum makes no string. */
  private readonly byLength: Buffer[][] = [];

  constructor(
    readonly column: string,
    private readonly cell: number,
    private readonly type: PostgresType,
  ) {
    this.labels = new Set(labelsOf(type));
    for (const label of type.labels ?? []) {
      const bytes = Buffer.from(label);
      this.byLength[bytes.length] ??= [];
      this.byLength[bytes.length]!.push(bytes);
    }
  }

  passes(cells: Cells): boolean {
    const start = cells.starts[this.cell]!;
    if (start < 0) return true;
    const text = cells.text.buffer;
    const length = cells.ends[this.cell]! - start;
    for (const label of this.byLength[length] ?? []) {
      let at = 0;
      while (at < length && label[at] === text[start + at]) at++;
      if (at === length) return true;
    }
    return this.missingLabels(cells).length === 0;
  }

  missingLabels(cells: Cells): string[] {
    const text = cells.textAt(this.cell);
    return text === null ? [] : labelsIn(text, this.type).filter((label) => !this.labels.has(label));
  }
}
