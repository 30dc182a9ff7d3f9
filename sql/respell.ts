// A config may spell an aggregate's call or a sort item more loosely than Postgres allows: with no-break spaces between
// the words, and with whatever could stand around the expression in `SELECT expression`, such as a ";" or a comment.
// The trees of running stages are fingerprinted, so such a text must keep its meaning. It is respelled here, and only
// then read by Postgres's parser.

const DIRECTION = /\s+((asc|desc)(\s+nulls\s+(first|last))?|nulls\s+(first|last))$/i;

/** Drops the words that mean nothing in a SELECT, and ends the line so that a comment cannot hide what follows. */
function respellExpression(text: string): string {
  return `${text.replace(/^\s*all\b/i, '').replace(/(\bfor\s+read\s+only)?[\s;]*$/i, '')}\n`;
}

export function respellCall(text: string): string {
  return text.trim().replace(/^(\w+)\s*\(\s*(.*)\)$/s, (_, name, args) => `${name}(${respellExpression(args)})`);
}

export function respellSortItem(text: string): string {
  const item = text.trimEnd();
  const end = DIRECTION.exec(item)?.index ?? item.length;
  return respellExpression(item.slice(0, end)) + item.slice(end).replace(/\s+/g, ' ');
}
