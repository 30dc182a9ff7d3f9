import { EvertError } from '../base/errors.ts';
import type { ConnectorConfig } from '../config/config.ts';
import { type CaptureCut, isBusy } from '../connectors/capture-cut.ts';
import { type Request, requestsOf } from '../connectors/requests.ts';
import type { PartContext } from '../coordination/context.ts';
import type { CatchUp } from './catch-up.ts';
import { stopError } from './table-faults.ts';

/** Records requests for snapshots of tables or of some keys, and waits until the connector has carried them out. */
export async function requestSnapshots(
  context: PartContext,
  catchUp: CatchUp,
  connector: ConnectorConfig,
  requests: readonly Request[],
): Promise<void> {
  const ledger = requestsOf(context, connector.name);
  for (const request of requests) await ledger.append(() => request);
  const isDone = (cut: CaptureCut, { topic }: Request): boolean => {
    const { tables } = cut;
    const error = stopError(cut, [{ topic }]);
    if (error) throw error;
    if (tables[topic]) return !isBusy(tables[topic]);
    const problem = `the running connector ${connector.name} cannot add topic ${topic} from its own config file`;
    throw new EvertError(
      'CONNECTOR_REFUSED',
      problem,
      'Put the table in that file and try again, or restart it with this one.',
    );
  };
  await catchUp.until<CaptureCut>(
    connector,
    (cut) => cut.requests >= ledger.entries.length && requests.every((request) => isDone(cut, request)),
  );
}
