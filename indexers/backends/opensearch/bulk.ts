import { MINUTE_MS, pause, SECOND_MS } from '../../../base/time.ts';
import type { DocumentChange, GenerationSpec, Reject } from '../backend.ts';
import { type Body, describeFailure, type EngineClient } from './client.ts';
import { engineId, sourceWriter } from './mapping.ts';

/** In characters. The least that a hosted engine takes is 10 MB. */
const REQUEST_LENGTH_MAX = 3 * 2 ** 20;
const RETRY_FOR_MS = MINUTE_MS;
const BACKOFF_MS_MAX = 5 * SECOND_MS;
const WHAT = 'write documents';

/** Writes documents so that a repeat, or a late copy, changes nothing: the offset is the version. */
export class BulkWriter {
  private readonly toSource: ReturnType<typeof sourceWriter>;

  constructor(
    private readonly client: EngineClient,
    generation: GenerationSpec,
    private readonly signal: AbortSignal,
  ) {
    this.toSource = sourceWriter(generation.fields);
  }

  /** Returns when each document is stored under the alias, or set aside. */
  async write(alias: string, documents: readonly DocumentChange[]): Promise<Reject[]> {
    const rejects: Reject[] = [];
    let [left, backoffMs, deadlineMs] = [documents, 50, Date.now() + RETRY_FOR_MS];
    while (left.length > 0) {
      const { items, again } = await this.send(alias, left);
      const unsettled: DocumentChange[] = [];
      for (const [at, { status, error }] of items.entries()) {
        const document = left[at]!;
        if (status === 400 && document.values) {
          const { id, partition, offset } = document;
          rejects.push({ id, partition, offset, reason: `the engine refused it: ${describeFailure(error)}` });
          // The engine would keep the old version.
          unsettled.push({ ...document, values: null });
        } else if (status === 429 || status >= 500) unsettled.push(document);
        else if (status === 404) throw this.client.unreachable(WHAT, 'the index has gone');
        // A conflict says that a later version is there.
        else if (status >= 300 && status !== 409) throw this.client.failure(WHAT, status, describeFailure(error));
      }
      if (unsettled.length < items.length) deadlineMs = Date.now() + RETRY_FOR_MS;
      if (again && Date.now() > deadlineMs) throw this.client.failure(WHAT, again.status, describeFailure(again.error));
      if (again) await pause(backoffMs, this.signal);
      backoffMs = again ? Math.min(BACKOFF_MS_MAX, 2 * backoffMs) : 50;
      left = [...unsettled, ...left.slice(items.length)];
    }
    return rejects;
  }

  /** Sends as many as fit one request. `again` is an item that the engine had no room for. */
  private async send(alias: string, documents: readonly DocumentChange[]): Promise<{ items: Body[]; again: Body }> {
    let [lines, count] = ['', 0];
    for (; count < documents.length && lines.length < REQUEST_LENGTH_MAX; count++) {
      const document = documents[count]!;
      const action = { _id: engineId(document.id), version: document.offset, version_type: 'external_gte' };
      lines += `{"index":${JSON.stringify(action)}}\n${this.toSource(document)}\n`;
    }
    const path = `/${alias}/_bulk?require_alias=true&filter_path=items.*.status,items.*.error,error`;
    const { status, body } = await this.client.call(WHAT, {
      method: 'POST',
      path,
      body: lines,
      expected: [429],
      signal: this.signal,
    });
    const items: Body[] =
      status === 429 ? Array(count).fill({ status, error: body?.error }) : body.items?.map(({ index }: Body) => index);
    if (items?.length !== count) throw this.client.unreachable(WHAT, 'its answer does not fit the request');
    return { items, again: items.find((item) => item.status === 429 || item.status >= 500) };
  }
}
