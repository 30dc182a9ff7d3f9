// The operators and functions that take a regular expression.
import { EvertError } from '../../base/errors.ts';
import { fail } from '../../schema/incomputable.ts';
import { Regex } from '../regex/regex.ts';
import { fromSimilar } from '../regex/translate.ts';
import { TEXT_LENGTH_MAX } from '../text.ts';
import { unsupported } from '../tree.ts';
import { type ArgumentReader, argumentReader, type Overload, type Overloads, overload } from './overload.ts';

const PROBLEM = 'a regular expression is not valid, or not supported';

const exactCase = argumentReader((pattern) => new Regex(pattern, false), PROBLEM);
const anyCase = argumentReader((pattern) => new Regex(pattern, true), PROBLEM);
const similar = argumentReader((pattern) => new Regex(fromSimilar(pattern), false), PROBLEM);
const extracting = argumentReader((pattern) => new Regex(pattern, false).assertSure(true), PROBLEM);

function matching(patterns: ArgumentReader<Regex>, wanted: boolean): Overload[] {
  const isMatch = (text: string, pattern: string): boolean => patterns.read(pattern).test(text) === wanted;
  return [overload(['text', 'text'], 'boolean', isMatch, patterns.checkAt(1))];
}

/** The flags must be a literal. Of `i` and `c`, the last counts. */
function assertFlags(name: string, flags: unknown, allowed: string): void {
  if (flags === undefined) throw unsupported(`${name} with computed flags`, 'Write them in quotes.');
  const other = [...String(flags ?? '')].find((flag) => !allowed.includes(flag));
  if (other) throw unsupported(`the flag ${other} of ${name}`, `Its flags are ${[...allowed].join(', ')}.`);
}

const readerFor = (flags: string): ArgumentReader<Regex> =>
  flags.lastIndexOf('i') > flags.lastIndexOf('c') ? anyCase : exactCase;
const usesGroups = (replacement: string): boolean => /\\[1-9]/.test(replacement.replaceAll('\\\\', ''));

function replace(text: string, pattern: string, replacement: string, flags = ''): string {
  const regex = readerFor(flags).read(pattern);
  try {
    regex.assertSure(usesGroups(replacement));
  } catch (error) {
    if (error instanceof EvertError) fail(PROBLEM);
    throw error;
  }
  let result = '';
  let copied = 0;
  for (const { start, end, group } of regex.matches(text)) {
    const expand = (_: string, sign: string): string =>
      sign === '\\' ? sign : (group(sign === '&' ? 0 : Number(sign)) ?? '');
    result += text.slice(copied, start) + replacement.replace(/\\([1-9&\\])/g, expand);
    copied = end;
    if (result.length > TEXT_LENGTH_MAX) fail('a text is too long');
    if (!flags.includes('g')) break;
  }
  return result + text.slice(copied);
}

const checkReplace: Overload['check'] = (constants) => {
  const [, pattern, replacement, flags] = constants;
  if (constants.length > 3) assertFlags('regexp_replace', flags, 'gic');
  if (typeof pattern === 'string') new Regex(pattern, false).assertSure(usesGroups(String(replacement)));
};

const checkLike: Overload['check'] = (constants) => {
  assertFlags('regexp_like', constants[2], 'ic');
  exactCase.checkAt(1)!(constants);
};

function firstMatch(text: string, pattern: string): string | null {
  const regex = extracting.read(pattern);
  const [match] = regex.matches(text);
  return match ? match.group(Math.min(1, regex.groupCount)) : null;
}

export const REGEX_FUNCTIONS: Overloads = {
  '~': matching(exactCase, true),
  '~*': matching(anyCase, true),
  '!~': matching(exactCase, false),
  '!~*': matching(anyCase, false),
  'similar to': matching(similar, true),
  regexp_like: [
    ...matching(exactCase, true),
    overload(
      ['text', 'text', 'text'],
      'boolean',
      (text, pattern, flags) => readerFor(flags).read(pattern).test(text),
      checkLike,
    ),
  ],
  regexp_replace: [
    overload(['text', 'text', 'text'], 'text', replace, checkReplace),
    overload(['text', 'text', 'text', 'text'], 'text', replace, checkReplace),
  ],
  substring: [overload(['text', 'text'], 'text', firstMatch, extracting.checkAt(1))],
};
