// An .avsc file, which may have comments, as Java's parser of Avro schemas allows.

import { createScanner, type ParseError, parse, printParseErrorCode, stripComments } from 'jsonc-parser';
import { EvertError, hasCode } from '../base/errors.ts';
import { Schema } from '../schema/schema.ts';

/** Returns the JSON with nothing between its tokens, so that an edit to a comment makes no new version of a schema. */
function compact(json: string): string {
  const scanner = createScanner(json, true);
  let tokens = '';
  for (scanner.scan(); scanner.getTokenOffset() < json.length; scanner.scan())
    tokens += json.slice(scanner.getTokenOffset(), scanner.getPosition());
  return tokens;
}

function firstSyntaxError(text: string): ParseError | undefined {
  const errors: ParseError[] = [];
  try {
    parse(text, errors);
  } catch (error) {
    // The parser recurses. `Schema` refuses what nests so deep, and says why.
    if (!(error instanceof RangeError)) throw error;
  }
  return errors[0];
}

/** Gives the offset of the name that a message quotes, if the text has that name just once. */
function offsetOfQuoted(text: string, message: string): number | undefined {
  const [quoted] = /"[^"]+"/.exec(message) ?? [];
  const offset = quoted ? text.indexOf(quoted) : -1;
  return offset >= 0 && offset === text.lastIndexOf(quoted!) ? offset : undefined;
}

/** Its errors are placed in the file, which they call `name`. */
export function parseSchemaFile(text: string, name: string): Schema {
  const errorAt = (offset: number | undefined, problem: string, fix: string): EvertError => {
    const lines = text.slice(0, offset).split(/\r\n?|\n/);
    const position = offset === undefined ? '' : `:${lines.length}:${lines.at(-1)!.length + 1}`;
    return new EvertError('BAD_CONFIG', `${name}${position}: ${problem}`, fix);
  };
  const mistake = firstSyntaxError(text);
  if (mistake) {
    const cause = printParseErrorCode(mistake.error)
      .replace(/\B[A-Z]/g, ' $&')
      .toLowerCase();
    const fix = 'Correct the JSON. It may have comments, but no comma before } or ].';
    throw errorAt(mistake.offset, `the Avro schema is not usable: it is not JSON (${cause})`, fix);
  }
  try {
    // A file with no comments is registered as it was written, which is what the registry already has.
    return new Schema(stripComments(text) === text ? text : compact(text));
  } catch (error) {
    if (!hasCode(error, 'BAD_SCHEMA')) throw error;
    throw errorAt(offsetOfQuoted(text, error.message), error.message, error.fix);
  }
}
