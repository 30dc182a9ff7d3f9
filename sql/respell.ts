// A config may spell an aggregate's call or a sort item more loosely than Postgres allows: with a no-break space
// between the words, or with a ";" or a "--" comment after the expression. The trees of running stages are
// fingerprinted, so such a text must keep its meaning. It is respelled here before Postgres's parser reads it.

/** Puts the closing parenthesis on a line of its own, where a comment cannot hide it. */
export function respellCall(text: string): string {
  return text
    .trim()
    .replace(/^(\w+)\s*\(\s*/, '$1(')
    .replace(/[\s;]*\)$/, '\n)');
}

/** Puts the direction on a line of its own, where a comment cannot hide it. */
export function respellSortItem(text: string): string {
  const direction = /[\s;]+((asc|desc)(\s+nulls\s+(first|last))?|nulls\s+(first|last))$/i;
  return text.trimEnd().replace(direction, (_, words: string) => `\n${words.replace(/\s+/g, ' ')}`);
}
