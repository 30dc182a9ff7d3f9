// One tokenizer for documents and queries on every back end. The engines' own tokenizers disagree with one another,
// and their query syntax fails on ordinary text such as C++.

/** Letters that Unicode does not take apart into a base and an accent. */
const FOLDED: Readonly<Record<string, string>> = {
  ł: 'l',
  ø: 'o',
  ß: 'ss',
  æ: 'ae',
  œ: 'oe',
  đ: 'd',
  ð: 'd',
  þ: 'th',
  ı: 'i',
  ς: 'σ',
};
const FOLDED_LETTERS = new RegExp(`[${Object.keys(FOLDED).join('')}]`, 'g');
/** Scripts that are written with no spaces between words. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}ー`;
const ANY_WORD = new RegExp(String.raw`([${UNSPACED}]+)|(?:(?![${UNSPACED}])[\p{L}\p{N}\p{M}])+(?:\+\+|#)?`, 'gu');
const ASCII_WORD = /[a-z\d]+(?:\+\+|#)?/g;
const NOT_ASCII = /[^ -~]/;

function fold(text: string): string {
  const bare = text
    .normalize('NFKD')
    .replace(/[\u0300-\u036f]/g, '')
    .normalize('NFC')
    .toLowerCase();
  return bare.replace(/['‘’ʼ]/g, '').replace(FOLDED_LETTERS, (letter) => FOLDED[letter]!);
}

function tokenize(text: string, splitRun: (characters: string[]) => string[]): string[] {
  if (!NOT_ASCII.test(text)) return text.toLowerCase().replaceAll("'", '').match(ASCII_WORD) ?? [];
  return [...fold(text).matchAll(ANY_WORD)].flatMap(([word, run]) => (run ? splitRun([...run]) : word));
}

function pairsOf(characters: string[]): string[] {
  return characters.slice(1).map((character, index) => characters[index] + character);
}

/** Text with no spaces is stored as single characters and as overlapping pairs, so that any part of it is found. */
export function documentTokens(text: string): string[] {
  return tokenize(text, (characters) => [...characters, ...pairsOf(characters)]);
}

export function queryTokens(text: string): string[] {
  return tokenize(text, (characters) => (characters.length === 1 ? characters : pairsOf(characters)));
}
