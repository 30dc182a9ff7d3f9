// Matches Postgres's regular expressions with RE2, whose time for a search grows only in line with the text.
import { createRequire } from 'node:module';
import type { RE2JS } from 're2js';
import { unsupported } from '../tree.ts';
import { framed, type Translation, translate } from './translate.ts';

const PROGRAM_SIZE_MAX = 10_000;

const require = createRequire(import.meta.url);

export interface Match {
  readonly start: number;
  readonly end: number;
  /** Group 0 is the whole match. A group that took no part in it gives null. */
  group(number: number): string | null;
}

/** RE2 is loaded at the first pattern, because most commands never meet one. */
function compileProgram({ source, prefers }: Translation, ignoresCase: boolean): RE2JS {
  const { RE2JS: engine, RE2JSSyntaxException } = require('re2js') as typeof import('re2js');
  const flags = (ignoresCase ? engine.CASE_INSENSITIVE : 0) | (prefers === 'longest' ? engine.LONGEST_MATCH : 0);
  try {
    const program = engine.compile(source, flags);
    if (program.programSize() <= PROGRAM_SIZE_MAX) return program;
  } catch (error) {
    if (!(error instanceof RE2JSSyntaxException)) throw error;
  }
  throw unsupported('a regular expression of this size', 'Use fewer or smaller counts in braces.');
}

export class Regex {
  private readonly translation: Translation;
  private readonly program: RE2JS;

  constructor(pattern: string, ignoresCase: boolean) {
    const hasOption = pattern.startsWith('(?i)');
    this.translation = translate(hasOption ? pattern.slice('(?i)'.length) : pattern);
    this.program = compileProgram(this.translation, ignoresCase || hasOption);
  }

  get groupCount(): number {
    return this.translation.groupCount;
  }

  /** Refuses a pattern for which Postgres might find another match, or other groups if those are used. */
  assertSure(usesGroups: boolean): this {
    if (!this.translation.prefers)
      throw unsupported(
        'taking a match of a regular expression with a non-greedy quantifier beside another quantifier or a |',
        'Write a class that leaves the end out, such as [^>]* for .*? before a >.',
      );
    if (usesGroups && this.groupCount > 0 && !this.translation.hasSureGroups)
      throw unsupported(
        'taking a group of a regular expression that has a repeated group or a | like these',
        'Repeat only single characters and classes. docs/sql.md has the rule.',
      );
    return this;
  }

  test(text: string): boolean {
    return this.translation.isFramed ? !this.matches(text).next().done : this.program.test(text);
  }

  /** A match's groups can be read until the next match is taken. */
  *matches(text: string): Generator<Match> {
    const { searched, offsets } = this.translation.isFramed ? withFrames(text) : { searched: text, offsets: undefined };
    const offsetOf = (at: number): number | undefined => (offsets ? offsets.get(at) : at);
    const matcher = this.program.matcher(searched);
    const group = (number: number): string | null => {
      if (number > this.groupCount || matcher.start(number) < 0) return null;
      return text.slice(offsetOf(matcher.start(number)), offsetOf(matcher.end(number)));
    };
    let from = 0;
    while (from <= searched.length && matcher.find(from)) {
      const start = offsetOf(matcher.start());
      from = matcher.end();
      if (from === matcher.start()) from += (searched.codePointAt(from) ?? 0) > 0xffff ? 2 : 1;
      // Only an empty match can lie within a frame.
      if (start !== undefined) yield { start, end: offsetOf(matcher.end())!, group };
    }
  }
}

/** `offsets` leads from the place between two frames to that between their characters. */
function withFrames(text: string): { searched: string; offsets: Map<number, number> } {
  const offsets = new Map([[0, 0]]);
  let searched = '';
  let offset = 0;
  for (const character of text) {
    searched += framed(character);
    offset += character.length;
    offsets.set(searched.length, offset);
  }
  return { searched, offsets };
}
