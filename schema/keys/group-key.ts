// The key of an aggregate's group or of a step's state. Unlike a row's key, it may have parts that are null.
import { ByteWriter, type Span } from '../../base/bytes.ts';
import { fail } from '../incomputable.ts';
import type { RecordLayout } from '../layout.ts';
import { keyOfParts, NULL_KEY } from './key-parts.ts';
import { KeyReader, type KeySource } from './key-text.ts';

const KEY_BYTES_MAX = 4096;

/** Reads the key that events are grouped by. As in GROUP BY, null is a value like any other. */
export class GroupKey {
  private readonly readers: readonly KeyReader[];
  private readonly text = new ByteWriter();

  constructor(layout: RecordLayout, sources: readonly KeySource[]) {
    this.readers = sources.map((source) => new KeyReader(layout, [source]));
  }

  /** `body` must be the record that the layout last located. The next call overwrites the result. */
  read(body: Span): Span {
    const only = this.readers.length === 1 ? this.readers[0]!.read(body) : null;
    if (only?.length === 1 && only.text() === NULL_KEY) fail('its key is the character that stands for null');
    const key = only ?? this.text.clear().utf8(keyOfParts(this.parts(body)));
    return key.length > KEY_BYTES_MAX ? fail(`its key is longer than ${KEY_BYTES_MAX} bytes`) : key;
  }

  private parts(body: Span): (string | null)[] {
    return this.readers.map((reader) => reader.read(body)?.text() ?? null);
  }
}
