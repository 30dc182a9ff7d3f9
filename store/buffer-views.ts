import type { ByteWriter } from '../base/bytes.ts';

const LENGTH_MAX = 512;

/** Gives what a writer holds as a Buffer, for LevelDB to copy. Views are kept by length, since making one is slow. */
export function reusedViews(writer: ByteWriter): () => Buffer {
  let viewed = writer.buffer;
  let views: (Buffer | undefined)[] = [];
  return () => {
    const { buffer, end } = writer;
    if (end > LENGTH_MAX) return writer.view();
    if (buffer !== viewed || views.length === 0) {
      viewed = buffer;
      views = Array(LENGTH_MAX + 1).fill(undefined);
    }
    views[end] ??= writer.view();
    return views[end];
  };
}
