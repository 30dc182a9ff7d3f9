// Turns WHERE and HAVING into conditions that are true or false, and never NULL. NOT is pushed down by asking where
// a subexpression is true or where it is false, and neither answer includes the rows for which it is NULL.

import type { FilterValue, IndexField } from '../../indexers/backends/backend.ts';
import { holdsArrays, isFilterable, isSearched, withinTimes } from '../../indexers/backends/field-values.ts';
import { all, any, type Bounds, type Condition, not, type Pattern } from '../../indexers/backends/selection.ts';
import { compareValues, dataTypeOf, isWithin, labelsWithin } from '../../indexers/backends/typed-values.ts';
import type { Decimal } from '../../schema/decimal.ts';
import { LONG_MAX, LONG_MIN } from '../../schema/instants.ts';
import { ANY_RUN, changeCase, likeTokens } from '../../sql/text.ts';
import { badSql, call, type Expression, unsupported } from '../../sql/tree.ts';
import { typeOfPostgres } from '../../sql/types/catalog.ts';
import { wordsOf } from '../search.ts';
import { isConstant } from './constants.ts';
import { describe, namesField, type Term, type Terms } from './terms.ts';

const BOUND_OF: Readonly<Record<string, keyof Bounds>> = { '>': 'gt', '>=': 'gte', '<': 'lt', '<=': 'lte' };
const MIRRORED: Readonly<Record<string, string>> = { '>': '<', '>=': '<=', '<': '>', '<=': '>=' };
const PATTERN_LENGTH_MAX = 200;
/** A field of an index holds more than a column of these types does. */
const NARROWER_THAN_FIELD = ['double precision', 'date', 'timestamp'];

interface Operand extends IndexField {
  readonly field: number;
}

function patternOf(text: string, ignoresCase: boolean): Pattern {
  if (text.length > PATTERN_LENGTH_MAX)
    throw badSql(`a LIKE pattern is longer than ${PATTERN_LENGTH_MAX} characters`, 'Shorten it.');
  return likeTokens(text).map((token) => {
    if (typeof token === 'symbol') return token === ANY_RUN ? 'run' : 'one';
    if (!ignoresCase) return [token];
    const lower = changeCase(token, 'toLowerCase');
    const alike = [...new Set([token, lower, changeCase(lower, 'toUpperCase')])];
    return alike.filter((other) => changeCase(other, 'toLowerCase') === lower);
  });
}

function wordsTest(field: number | undefined, words: readonly string[] | undefined): Condition {
  if (!words) return any();
  return words.length === 0 ? all() : { kind: 'match', field, words };
}

function arraysOfText({ path }: IndexField): Error {
  return badSql(`${path} holds arrays of text`, 'Use match, or declare it as { type: text, facet: true }.');
}

export class Conditions {
  /** `placeOf` gives the number by which the condition names a term, or refuses the term. */
  constructor(
    private readonly terms: Terms,
    private readonly clause: 'WHERE' | 'HAVING',
    private readonly placeOf: (term: Term) => number,
  ) {}

  /** Gives the condition that holds for the rows where the expression is `wanted`. */
  when(expression: Expression, wanted = true): Condition {
    const { terms, clause } = this;
    if (isConstant(expression)) return terms.constants.value(expression, 'boolean', clause) === wanted ? all() : any();
    if (expression.kind !== 'call' || namesField(expression)) return this.booleanField(expression, wanted);
    const { name, args } = expression;
    const [left, right] = args as [Expression, Expression];
    const asWanted = (condition: Condition): Condition => (wanted ? condition : not(condition));
    switch (name) {
      case 'and':
      case 'or':
        return ((name === 'and') === wanted ? all : any)(...args.map((arg) => this.when(arg, wanted)));
      case 'not':
        return this.when(left, !wanted);
      case 'is true':
      case 'is false':
        return asWanted(this.when(left, name === 'is true'));
      case 'is null':
        return asWanted(not({ kind: 'present', field: this.operand(left, true).field }));
      case 'in':
        return this.among(left, args.slice(1), wanted);
      case '= any':
        return isConstant(right)
          ? this.among(left, terms.constants.list(right), wanted)
          : this.arrayContains(right, left, wanted);
      case 'like':
      case 'ilike':
        return this.like(left, right, name === 'ilike', wanted);
      case '@@':
      case 'match':
        return this.match(args, wanted);
      default:
        if (args.length !== 2) return this.booleanField(expression, wanted);
        return isConstant(left)
          ? this.comparison(MIRRORED[name] ?? name, right, left, wanted)
          : this.comparison(name, left, right, wanted);
    }
  }

  private operand(expression: Expression, mayBeMany = false): Operand {
    const { terms, clause } = this;
    const term = terms.of(expression, clause);
    const type = terms.typeOf(term);
    if (!mayBeMany) terms.assertSingle(term, 'a comparison');
    if (type.isMany && !isFilterable(type)) throw arraysOfText(type);
    return { ...type, field: this.placeOf(term) };
  }

  /** A test of a field with no value is NULL, so the test is false only where the field is present. */
  private whenTest({ field }: Operand, test: Condition, wanted: boolean): Condition {
    return wanted ? test : all({ kind: 'present', field }, not(test));
  }

  /** An array within JSON is not equal to any of its items, and only ANY looks into it. */
  private ofSingle({ field, mayBeMany }: Operand, test: Condition): Condition {
    return mayBeMany && this.clause === 'WHERE' ? all(test, not({ kind: 'array', field })) : test;
  }

  private booleanField(expression: Expression, wanted: boolean): Condition {
    const operand = this.operand(expression);
    const { field, type } = operand;
    if (type === 'boolean') return this.ofSingle(operand, { kind: 'in', field, values: [wanted] });
    throw badSql(`${this.clause} needs true or false, and ${describe(expression)} is a ${type}`, 'Compare it.');
  }

  /** Postgres reads a quoted value in the column's type, so a real rounds it, and a timestamp ignores its zone. */
  private readAsSource({ postgres, path }: Operand, expression: Expression): Expression {
    const { constants } = this.terms;
    const source = postgres && typeOfPostgres(postgres);
    if (!source || !NARROWER_THAN_FIELD.includes(source.sql) || constants.typeOf(expression) !== 'unknown')
      return expression;
    return { kind: 'literal', type: 'unknown', text: constants.printedAs(expression, source, path) };
  }

  /**
   * Gives the nearest values at or below and at or above a constant that the operand can hold, or null for NULL.
   * They differ only where a field of whole numbers is compared with a fraction.
   */
  private neighbours(operand: Operand, given: Expression): [FilterValue, FilterValue] | null {
    const { path, type, isWhole } = operand;
    const { constants } = this.terms;
    if (!isConstant(given))
      throw unsupported(`comparing ${path} with ${describe(given)}`, 'Compare it with a value or a parameter.');
    const expression = this.readAsSource(operand, given);
    const twice = (value: FilterValue | null): [FilterValue, FilterValue] | null =>
      value === null ? null : [value, value];
    const dataType = dataTypeOf(operand);
    if (dataType) return twice(constants.printedAs(expression, dataType, path));
    if (type === 'boolean') return twice(constants.value(expression, 'boolean', path));
    if (type === 'time') {
      const micros = constants.value(expression, 'timestamptz', path);
      return twice(micros === null ? null : withinTimes(micros));
    }
    // An id that is a number in its record is often a keyword in the index, so a number is cast to text.
    if (type !== 'number')
      return twice(constants.value({ kind: 'cast', type: 'text', operand: expression }, 'text', path));
    if (!isWhole) {
      const value = constants.value(expression, 'double precision', path);
      if (value === null || Number.isFinite(value)) return twice(value);
      throw unsupported(
        `comparing ${path} with ${value}`,
        'A number field holds only finite values. Index it as decimal.',
      );
    }
    const isDouble = constants.typeOf(expression) === 'double precision';
    const exact: Decimal | null = constants.value(
      isDouble ? { kind: 'cast', type: 'numeric', operand: expression } : expression,
      'numeric',
      path,
    );
    if (exact?.nonFinite !== undefined)
      throw unsupported(`comparing ${path} with ${exact}`, 'Compare it with a finite number.');
    return exact && [exact.floor().unscaled, -exact.negated().floor().unscaled];
  }

  /** No field holds a whole number beyond 64 bits, nor would a store take one. In HAVING, a sum can be that large. */
  private exceedsLong(value: FilterValue): boolean {
    return this.clause === 'WHERE' && typeof value === 'bigint' && (value > LONG_MAX || value < LONG_MIN);
  }

  private valuesOf(operand: Operand, items: readonly Expression[]): { test: Condition; hasNull: boolean } {
    const pairs = items.map((item) => this.neighbours(operand, item));
    const values = pairs.flatMap((pair) => (pair && pair[0] === pair[1] && !this.exceedsLong(pair[0]) ? pair[0] : []));
    return { test: { kind: 'in', field: operand.field, values }, hasNull: pairs.includes(null) };
  }

  private among(left: Expression, items: readonly Expression[], wanted: boolean): Condition {
    if (items.length === 0) return wanted ? any() : all();
    if (isConstant(left)) return this.when(call('or', ...items.map((item) => call('=', left, item))), wanted);
    const operand = this.operand(left);
    const { test, hasNull } = this.valuesOf(operand, items);
    return hasNull && !wanted ? any() : this.whenTest(operand, this.ofSingle(operand, test), wanted);
  }

  private arrayContains(array: Expression, item: Expression, wanted: boolean): Condition {
    const operand = this.operand(array, true);
    if (!holdsArrays(operand)) throw badSql(`${operand.path} does not hold arrays`, 'Compare it with = alone.');
    if (!isFilterable(operand)) throw arraysOfText(operand);
    const { test, hasNull } = this.valuesOf(operand, [item]);
    return wanted ? test : not(hasNull ? { kind: 'present', field: operand.field } : test);
  }

  private comparison(sign: string, left: Expression, right: Expression, wanted: boolean): Condition {
    if (sign === '=' || sign === '<>') return this.among(left, [right], wanted === (sign === '='));
    const bound = Object.hasOwn(BOUND_OF, sign) ? BOUND_OF[sign] : undefined;
    if (!bound && sign !== 'is distinct from') throw unsupported(`${describe(call(sign))} in ${this.clause}`);
    const operand = this.operand(left);
    const { field, path, type } = operand;
    if (!bound) {
      const { test, hasNull } = this.valuesOf(operand, [right]);
      const isSame = hasNull ? not({ kind: 'present', field }) : this.ofSingle(operand, test);
      return wanted ? not(isSame) : isSame;
    }
    const value = this.neighbours(operand, right)?.[bound === 'gt' || bound === 'lte' ? 0 : 1];
    if (value === undefined) return any();
    // This refuses a number as the bound of a text field, because as text 10 is less than 9.
    if (typeof value === 'string' && !dataTypeOf(operand))
      this.terms.constants.value(right, 'text', `${sign} on the ${type} ${path}`);
    if (!this.exceedsLong(value)) {
      const bounds = { [bound]: value };
      const isInBounds = (each: boolean): boolean => isWithin(each, bounds, compareValues);
      const values = type === 'boolean' ? [false, true].filter(isInBounds) : labelsWithin(operand, bounds);
      const test: Condition = values ? { kind: 'in', field, values } : { kind: 'range', field, bounds };
      return this.whenTest(operand, this.ofSingle(operand, test), wanted);
    }
    // The bound lies beyond every value of the field, so the comparison has the same result for all of them.
    const isAlwaysTrue = (value as bigint) > 0n ? bound.startsWith('l') : bound.startsWith('g');
    return isAlwaysTrue === wanted ? { kind: 'present', field } : any();
  }

  private like(left: Expression, right: Expression, ignoresCase: boolean, wanted: boolean): Condition {
    if (this.clause === 'HAVING') throw unsupported('LIKE in HAVING', 'Put it in WHERE.');
    const operand = this.operand(left);
    const { field, path, type } = operand;
    if (type !== 'keyword' && type !== 'text')
      throw badSql(`LIKE cannot take ${path}, which is a ${type}`, 'Give it a keyword or a text field.');
    const text = this.terms.constants.value(right, 'text', 'LIKE');
    if (text === null) return any();
    const pattern = patternOf(text, ignoresCase || dataTypeOf(operand)?.name === 'citext');
    return this.whenTest(operand, this.ofSingle(operand, { kind: 'like', field, pattern }), wanted);
  }

  private match(args: readonly Expression[], wanted: boolean): Condition {
    const { terms } = this;
    if (this.clause === 'HAVING') throw unsupported('match in HAVING', 'Put it in WHERE.');
    if (args.length < 1 || args.length > 2)
      throw badSql('match takes one or two arguments', "Write match('WORDS'), or match(FIELD, 'WORDS').");
    const field = args.length === 2 ? terms.field(args[0]!, 'match') : undefined;
    const type = field === undefined ? undefined : terms.typeOf({ field });
    if (type && !isSearched(type))
      throw badSql(`match cannot take ${type.path}, which is a ${type.type}`, 'Give it a text field, or use LIKE.');
    const text = terms.constants.value(args.at(-1)!, 'text', 'match');
    if (text === null) return any();
    const words = wordsOf(terms.generation, text);
    const test = wordsTest(field, words);
    if (!type || type.isMany || words?.length === 0) return wanted ? test : not(test);
    return this.whenTest({ ...type, field: field! }, test, wanted);
  }
}
