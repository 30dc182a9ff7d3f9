// An operator's state depends on the types of the values in it: the greatest numeric is not the greatest text, and
// two spellings of a citext are one group. So a version whose state began on text stays on text, and says so.

import type { Place } from '../../config/place.ts';
import type { RecordLayout } from '../../schema/layout.ts';
import { compile } from '../../sql/compile.ts';
import { findPath } from '../../sql/paths.ts';
import type { Expression } from '../../sql/tree.ts';
import { orderOf, typeOf } from '../../sql/types/catalog.ts';
import type { Compiled } from '../../sql/values.ts';
import { type Use, warningsForUse } from '../../sql/warnings.ts';
import type { StageVersion } from '../versions.ts';
import { type PlanWarning, warnAt } from '../warnings.ts';
import { hasCanonicalText, hasFixedSpelling } from './canonical-text.ts';

export interface StateOperand {
  readonly operand: Compiled;
  /**
   * `type`: the state goes by the value's type. `text`: it goes by the text, which can give another result. `either`:
   * the value is captured as text, and both give the same result.
   */
  readonly goesBy: 'type' | 'text' | 'either';
}

export class StateTypes {
  /** The uses of captured values whose state differs from that of their text. They go into the fingerprint. */
  readonly typedUses: string[] = [];
  readonly warnings: PlanWarning[] = [];

  /** `version` is undefined until the stage has run. */
  constructor(private readonly version?: StageVersion) {}

  /** Compiles an expression whose values are kept in the state. `what` names the key or the function that keeps them. */
  compile(
    expression: Expression,
    layout: RecordLayout,
    uses: readonly Use[],
    what: string,
    place: Place,
  ): StateOperand {
    const warn = warnAt(place, this.warnings);
    const operand = compile(expression, layout, warn);
    const type = typeOf(operand);
    const column = expression.kind === 'field' ? findPath(layout.record, expression.path, '').field.type : undefined;
    const warnings = uses.flatMap((use) =>
      warningsForUse(operand, use, what).filter(
        ({ kind }) => !(kind === 'rebuild' && use === 'equality' && hasFixedSpelling(column?.postgres)),
      ),
    );
    for (const warning of warnings) warn(warning);
    if (!operand.isCapturedAsText) {
      if (uses.length > 0) orderOf(type, what === 'by' ? 'grouping by' : `${what} of`);
      return { operand, goesBy: 'type' };
    }
    if (uses.length > 0 && !type.order) return { operand, goesBy: 'text' };
    if (!warnings.some(({ kind }) => kind === 'rebuild')) return { operand, goesBy: 'either' };
    if (!hasCanonicalText(type)) {
      warn({ kind: 'on-text', message: `${what} goes by the text of ${type.name}, and Postgres would differ` });
      return { operand, goesBy: 'text' };
    }
    const { version } = this;
    if (version && !version.frozen?.hasTypedState) {
      const message = `${what} goes by the text of ${type.name}, because version ${version.version} began that way; set version: ${version.version + 1} for the result that Postgres gives`;
      warn({ kind: 'on-text', message });
      return { operand, goesBy: 'text' };
    }
    // An enum may be renamed.
    this.typedUses.push(`${what} ${type.postgres?.kind === 'enum' ? 'enum' : type.name}`);
    return { operand, goesBy: 'type' };
  }
}
