// A stage can fetch the first records of a new schema before it sees the cut that names that schema. It would read a
// renamed column as null, and could not read a wider one. So it looks at the cut again as it loads such a schema, which
// costs nothing for each record.

import { pause } from '../base/time.ts';
import type { PartContext } from '../coordination/context.ts';
import { isConnectorCut, type WriterCut } from '../coordination/table-cut.ts';
import { canRead, lostFields, withPresentNames } from '../schema/lost-fields.ts';
import { type Registry, withFinder } from '../schema/registry.ts';
import type { RecordType } from '../schema/types.ts';
import type { PlannedInput } from './label-guard.ts';

const TRANSACTION_WAIT_MS = 500;

/** Ends the epoch with its last commit, so that the stage is planned again. */
export class SchemaChanged extends Error {}

/** Gives the registry through which a plan reads an input. `plannedId` is the id of the schema that the plan has. */
export function registryForPlan(
  context: PartContext,
  registry: Registry,
  input: PlannedInput,
  plannedId: number,
): Registry {
  const planned = input.type as RecordType;
  return withFinder(registry, async (id) => {
    const writer = await registry.find(id);
    if (!writer || id === plannedId) return writer;
    if (lostFields(planned, writer.type).length === 0 && canRead(writer.type, planned)) return writer;
    const cut = (await context.feed<WriterCut>(input.part).refresh(context.log, { settled: true }))?.cut;
    // A cut within a long Postgres transaction still names the schema from before it.
    const mayBeUnnamed = id > plannedId && cut !== undefined && isConnectorCut(cut) && cut.resume !== undefined;
    if (mayBeUnnamed) await pause(TRANSACTION_WAIT_MS);
    if (mayBeUnnamed || input.hasNewSchema(cut)) throw new SchemaChanged();
    return withPresentNames(registry, input.topic, writer, planned);
  });
}
