import { digest } from '../../base/digest.ts';
import { EvertError } from '../../base/errors.ts';
import type { AnyTable, JoinConfig } from '../../config/config.ts';
import { tableTopic } from '../../config/topics.ts';
import type { PartContext } from '../../coordination/context.ts';
import { TOMBSTONE_MS } from '../../coordination/cuts.ts';
import { TableLedger, tableLedgerTopic } from '../../coordination/table-ledger.ts';
import { startOffsets } from '../../log/offsets.ts';
import type { Engine, Hand, Shift } from '../../runtime/engine.ts';
import { addInput, type InputTopic, setUpOutput } from '../../runtime/set-up.ts';
import { findTables } from '../../runtime/stage-inputs.ts';
import { carryOver, TaskStates } from '../../runtime/task-states.ts';
import { mailTopic, stateTopic } from '../../runtime/topics.ts';
import { JoinVersions } from '../../runtime/versions.ts';
import type { Registry } from '../../schema/registry.ts';
import { MAIL_INPUT } from './table-joiner.ts';
import { planTableJoin, STATE_FORMAT, tablesRead } from './table-plan.ts';
import { TableWorker } from './table-worker.ts';

export function tableEngine(context: PartContext, registry: Registry, join: JoinConfig, directory: string): Engine {
  const { log, names } = context;
  const [mail, changelog, tables] = [mailTopic(names, join), stateTopic(names, join), tablesRead(join)];
  const stores = new TaskStates(context, join, directory, changelog);
  const prepare: Engine['prepare'] = async () => {
    const sources = await findTables(context, registry, tables);
    if (!(sources instanceof Map)) return sources;
    const sourceOf = (table: AnyTable) => sources.get(table)!;
    const schemas = Object.fromEntries(tables.map((table) => [table.topic, sourceOf(table).schema.text]));
    const frozen = (await new JoinVersions(context).find(join))?.frozen ?? { format: STATE_FORMAT, schemas };
    const plan = planTableJoin(names, join, sourceOf, frozen);
    const hops = [mail, changelog, tableLedgerTopic(join.topic)];
    const { schemaId, version } = await setUpOutput(context, registry, plan, plan.needs, { hops, frozen });
    // Another worker was first, and may have seen other columns.
    if (digest(version.frozen) !== digest(frozen)) return {};
    await log.ensureTopic(changelog, tableTopic({ partitions: plan.tasks }));
    await new TableLedger(context, join.topic).recordWriter(join);
    const inputs: InputTopic[] = [];
    for (const [number, { topic }] of tables.entries())
      inputs.push({ number, topic, starts: await startOffsets(log, topic) });
    inputs.push(await addInput(context, MAIL_INPUT, mail, plan.tasks));

    const upstreams = tables.map((table) => ({
      topic: table.topic,
      part: sourceOf(table).connector!,
      schemaId: sourceOf(table).cut!.schemaId,
    }));
    const work = { plan, schemaId, registryOf: (table: AnyTable) => sourceOf(table).registry, upstreams, stores };
    const begin = (hand: Hand): Shift => {
      if (hand.before.some(({ writtenAtMs }) => Date.now() - writtenAtMs > TOMBSTONE_MS)) {
        const problem = `join ${join.name} has been stopped for so long that it may have missed a delete`;
        throw new EvertError('JOIN_REFUSED', problem, `Set version: ${join.version + 1}, which reads its tables anew.`);
      }
      return {
        table: {
          topic: join.topic,
          captureId: digest([join.topic, version.createdAtMs]),
          key: plan.base.key,
          ...carryOver(hand),
        },
        run: (lease, ending) => new TableWorker(context, work, hand, lease).run(ending),
      };
    };
    return { plan, schemaId, inputs, outputs: [join.topic, mail, changelog], begin };
  };
  return { stores, prepare };
}
