import { digest } from '../base/digest.ts';
import type { ConnectorConfig } from '../config/config.ts';

/** Stands for what a connector captures, so that `status` can tell that it runs another config than the file's. */
export function definitionDigest({ tables, outboxes }: ConnectorConfig): string {
  const captured = tables.map(({ topic, from, isOnly, columns, exclude, rename, historyMs, changes }) =>
    JSON.stringify([topic, from, isOnly, columns, exclude, rename, historyMs, changes?.topic]),
  );
  const routed = outboxes.map(({ from, isOnly, payload, route, streams }) =>
    JSON.stringify([from, isOnly, payload, route, [...streams].map(([value, { topic }]) => [value, topic])]),
  );
  return digest([captured.sort(), routed.sort()]);
}
