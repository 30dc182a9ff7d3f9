// Translates Postgres's regular expressions to RE2's, and refuses what RE2 cannot give Postgres's answer for.
import { badSql, unsupported } from '../tree.ts';

export interface Translation {
  readonly source: string;
  readonly groupCount: number;
  /** The pattern tests for the edge of a word, so it matches only a text that `framed` has prepared. */
  readonly isFramed: boolean;
  /** Postgres takes the longest match, or the shortest. It is undefined where RE2 might find another. */
  readonly prefers?: 'longest' | 'shortest';
  /** Whether RE2 is sure to share a match out among the groups as Postgres does. */
  readonly hasSureGroups: boolean;
}

const PATTERN_LENGTH_MAX = 2000;
const REPEATS_MAX = 255;
const ALNUM = String.raw`\p{Alphabetic}\p{Nd}`;
const WORD_CHARACTER = new RegExp(`[${ALNUM}_]`, 'u');
const BLANK = String.raw`\t \x{1680}\x{2000}-\x{2006}\x{2008}-\x{200a}\x{205f}\x{3000}`;

const CLASSES: ReadonlyMap<string, string> = new Map(
  Object.entries({
    alpha: String.raw`\p{Alphabetic}`,
    alnum: ALNUM,
    word: `${ALNUM}_`,
    digit: '0-9',
    xdigit: '0-9a-fA-F',
    upper: String.raw`\p{Lu}`,
    lower: String.raw`\p{Ll}`,
    blank: String.raw`\t `,
    space: String.raw`${BLANK}\n-\r\x{2028}\x{2029}`,
    punct: String.raw`\p{P}\p{S}`,
    cntrl: String.raw`\p{Cc}`,
    ascii: String.raw`\x00-\x7f`,
  }),
);
const SHORTHANDS: Readonly<Record<string, string>> = { d: 'digit', s: 'space', w: 'word' };
const CONTROLS: Readonly<Record<string, number>> = { a: 7, b: 8, B: 92, e: 27, f: 12, n: 10, r: 13, t: 9, v: 11 };
const ANCHORS: Readonly<Record<string, string>> = { '^': '\\A', $: '\\z', '\\A': '\\A', '\\Z': '\\z' };
/** In a framed text, a line break stands on both sides of each character that is not part of a word. */
const WORD_EDGES: Readonly<Record<string, string>> = {
  '\\y': '\\b',
  '\\Y': '\\B',
  '\\m': '\\b(?m:^)',
  '\\M': '\\b(?m:$)',
};

const ESCAPE = String.raw`\\(?:x[\da-fA-F]+|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)`;
const BRACKETS = String.raw`\[\^?\]?(?:\[:[a-z<>]*:\]|\\.|[^\]\\])*\]`;
const QUANTIFIER = String.raw`(?:[*+?]|\{\d+(?:,\d*)?\})\??`;
const TOKEN = new RegExp(String.raw`${ESCAPE}|${BRACKETS}|${QUANTIFIER}|\(\?<?.?|\{\d|.`, 'gsu');
const MEMBER = new RegExp(String.raw`\[:[a-z<>]*:\]|\[[.=:]|${ESCAPE}|.`, 'gsu');

/**
 * RE2 knows only ASCII words, and cannot tell a word's start from its end. So each character is put in a frame whose two
 * ends are a letter if it is part of a word, and line breaks if not. The bar keeps a match from starting within a frame.
 */
export function framed(character: string): string {
  return WORD_CHARACTER.test(character) ? `w${character}|w` : `\n${character}|\n`;
}

function invalid(problem: string): Error {
  return badSql(`a regular expression is not valid: ${problem}`, 'Correct it.');
}

function refused(what: string, fix = 'docs/sql.md lists what is.'): Error {
  return unsupported(`${what} in a regular expression`, fix);
}

function codePointOf(token: string): number {
  if (token[0] !== '\\') return token.codePointAt(0)!;
  const escaped = token.slice(1);
  if (/^[xuU]./.test(escaped)) return Number.parseInt(escaped.slice(1), 16);
  if (/^[1-9]/.test(escaped)) throw refused(`the back reference ${token}`, 'It cannot be matched in bounded time.');
  if (escaped === '') throw invalid('it ends with a backslash');
  if (/^[a-z0]/i.test(escaped) && !(escaped in CONTROLS)) throw refused(`the escape ${token}`);
  return CONTROLS[escaped] ?? escaped.codePointAt(0)!;
}

const literal = (token: string): string => `\\x{${codePointOf(token).toString(16)}}`;

function classOf(token: string): string | undefined {
  if (token[0] === '\\') return CLASSES.get(SHORTHANDS[token.slice(1)] ?? '');
  if (token.length === 1 || token[0] !== '[') return undefined;
  const members = CLASSES.get(token.slice(2, -2));
  if (members === undefined) throw refused(`the class ${token}`);
  return members;
}

function brackets(token: string): string {
  const isNegated = token[1] === '^';
  const members = token.slice(isNegated ? 2 : 1, -1).match(MEMBER) ?? [];
  if (members.length === 0) throw invalid('a [ is not closed');
  let source = '';
  for (let at = 0; at < members.length; at++) {
    const [first = '', dash, last] = members.slice(at, at + 3);
    const isRange = dash === '-' && last !== undefined;
    if (isRange && (classOf(first) || classOf(last) || codePointOf(first) > codePointOf(last)))
      throw invalid(`${first}-${last} is not a range`);
    source += isRange ? `${literal(first)}-${literal(last)}` : (classOf(first) ?? literal(first));
    if (isRange) at += 2;
  }
  return `[${isNegated ? '^' : ''}${source}]`;
}

/** Translates a token that matches one character. */
function character(token: string): string {
  if (token === '.') return '(?s:.)';
  if (token === '[' || /^\{\d/.test(token)) throw invalid(`a ${token[0]} is not closed`);
  if (token[0] === '[') return brackets(token);
  const members = classOf(token.toLowerCase());
  return members ? `[${token === token.toLowerCase() ? '' : '^'}${members}]` : literal(token);
}

const isQuantifier = (token = ''): boolean => /^[*+?]|^\{.*\}/.test(token);
const isLazy = (token: string): boolean => isQuantifier(token) && token.length > 1 && token.endsWith('?');
const isOpening = (token = ''): boolean => token[0] === '(';

function quantifier(token: string, previous = '('): string {
  const isAfterNothing = isOpening(previous) || isQuantifier(previous) || previous === '|';
  if (isAfterNothing || previous in ANCHORS || previous in WORD_EDGES) throw invalid(`${token} has nothing to repeat`);
  const [least = 0, most = least] = (token.match(/\d+/g) ?? []).map(Number);
  if (least > most || most > REPEATS_MAX) throw invalid(`${token} is not a count from 0 to ${REPEATS_MAX}`);
  return token.replace(/\d+/g, (count) => String(Number(count)));
}

function opening(token: string): string {
  if (token === '(' || token === '(?:') return token;
  if (/[=!]$/.test(token)) throw refused(`the ${token.includes('<') ? 'lookbehind' : 'lookahead'} ${token}`);
  throw refused(`the option ${token}`);
}

/** Whether the tokens are alternatives of plain text, of which at most one can match at any place. */
function isPlainChoice(tokens: readonly string[]): boolean {
  if (!tokens.every((token) => /^([^.^$*+?(\\[]|\\\W)$/u.test(token) && token !== '\\|')) return false;
  const words = tokens.join('').replace(/\\(.)/gsu, '$1').toLowerCase().split('|');
  return words.every(
    (word, at) => word !== '' && words.every((other, index) => index === at || !other.startsWith(word)),
  );
}

/**
 * Postgres makes each part of a match as long as it can, and RE2 takes the first way that fits. The two agree where only
 * single characters repeat. They also agree on a choice of plain texts that no repeat comes before, or that is captured.
 */
function hasSureGroups(tokens: readonly string[]): boolean {
  const openings: number[] = [];
  const choices = new Set<number | undefined>();
  for (const [at, token] of tokens.entries()) {
    if (isOpening(token)) openings.push(at);
    if (token === '|') choices.add(openings.at(-1));
    if (token !== ')') continue;
    const start = openings.pop()!;
    const repeat = isQuantifier(tokens[at + 1]) ? tokens[at + 1] : undefined;
    if (!repeat && !choices.has(start)) continue;
    if ((repeat && repeat !== '?') || !isPlainChoice(tokens.slice(start + 1, at))) return false;
    const isCaptured = !repeat && tokens[start] === '(' && openings.length === 0;
    if (!isCaptured && tokens.slice(0, start).some(isQuantifier)) return false;
  }
  return !choices.has(undefined);
}

function preferenceOf(tokens: readonly string[]): Translation['prefers'] {
  if (!tokens.some(isLazy)) return 'longest';
  return tokens.filter(isQuantifier).length === 1 && !tokens.includes('|') ? 'shortest' : undefined;
}

export function translate(pattern: string): Translation {
  if (pattern.length > PATTERN_LENGTH_MAX) throw refused(`a length of more than ${PATTERN_LENGTH_MAX} characters`);
  if (pattern.startsWith('***')) throw refused('the prefix ***');
  const tokens: string[] = pattern.match(TOKEN) ?? [];
  const isFramed = tokens.some((token) => token in WORD_EDGES);
  let depth = 0;
  const parts = tokens.map((token, at) => {
    if (isQuantifier(token)) return quantifier(token, tokens[at - 1]);
    if (isOpening(token)) depth++;
    if (token === ')' && --depth < 0) throw invalid('a ) has no (');
    if (isOpening(token)) return opening(token);
    if (token === ')' || token === '|') return token;
    return (
      ANCHORS[token] ?? WORD_EDGES[token] ?? (isFramed ? `(?:[w\\n]${character(token)}\\|[w\\n])` : character(token))
    );
  });
  if (depth > 0) throw invalid('a ( is not closed');
  return {
    source: parts.join(''),
    groupCount: tokens.filter((token) => token === '(').length,
    isFramed,
    prefers: preferenceOf(tokens),
    hasSureGroups: hasSureGroups(tokens),
  };
}

const SIMILAR_SIGNS: Readonly<Record<string, string>> = {
  '%': '.*',
  _: '.',
  '(': '(?:',
  '.': '\\.',
  '^': '\\^',
  $: '\\$',
};

/** Gives the regular expression for a pattern of SIMILAR TO. */
export function fromSimilar(pattern: string): string {
  if (pattern.length > PATTERN_LENGTH_MAX) throw refused(`a length of more than ${PATTERN_LENGTH_MAX} characters`);
  const parts = pattern.match(new RegExp(String.raw`\\.|${BRACKETS}|.`, 'gsu')) ?? [];
  if (parts.some((part) => part === '\\"' || part === '\\')) throw refused('a backslash before " or at the end');
  return `^(?:${parts.map((part) => SIMILAR_SIGNS[part] ?? part).join('')})$`;
}
