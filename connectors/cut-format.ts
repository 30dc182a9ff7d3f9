// Chooses how a connector's cuts are stored. The first release cannot read format 2, so only a new connector takes it
// by itself.
import type { ConnectorConfig } from '../config/config.ts';
import type { PartContext } from '../coordination/context.ts';
import { Lease } from '../coordination/lease.ts';
import { KEYED_FORMAT, PROGRESS_FORMAT, type Progress, type ProgressFormat } from '../coordination/progress.ts';
import type { CaptureCut } from './capture-cut.ts';

/** From this many tables on, format 1 writes over 100 KB a second at the usual heartbeat. */
const MANY_TABLES = 50;

type Choice = Pick<ConnectorConfig, 'cutFormat' | 'tables'>;

/** `last` is the connector's newest progress record. */
function cutFormatOf({ cutFormat, tables }: Choice, last: Progress<unknown> | undefined): ProgressFormat {
  if (cutFormat !== undefined) return cutFormat;
  if (last?.cut) return last.version;
  return tables.length >= MANY_TABLES ? KEYED_FORMAT : PROGRESS_FORMAT;
}

/** A config that names format 1 has made its choice, and gets no warning. */
export function cutFormatWarning(config: Choice, last: Progress<unknown> | undefined): string | undefined {
  const { cutFormat, tables } = config;
  if (cutFormat !== undefined || cutFormatOf(config, last) === KEYED_FORMAT || tables.length < MANY_TABLES)
    return undefined;
  return `each heartbeat writes the entries of all ${tables.length} tables. Once no process of the first release reads them, in any deployment, give the connector \`cutFormat: 2\`.`;
}

/** As `Lease.hold`, with a lease that writes the connector's format. */
export function holdConnector(
  context: PartContext,
  config: ConnectorConfig,
  stop: AbortSignal,
  work: (lease: Lease<CaptureCut>) => Promise<void>,
): Promise<void> {
  return Lease.hold(context, config, stop, work, (last) => {
    const warning = cutFormatWarning(config, last);
    if (warning) context.logger(config.name, `warning: ${warning}`);
    return cutFormatOf(config, last);
  });
}
