import type { JoinConfig } from '../../config/config.ts';
import type { PartContext } from '../../coordination/context.ts';
import type { Engine, Hand, Shift } from '../../runtime/engine.ts';
import { EventClock } from '../../runtime/event-clock.ts';
import { Tables } from '../../runtime/lookups/tables.ts';
import { setUp } from '../../runtime/set-up.ts';
import { readBasis } from '../../runtime/stage-inputs.ts';
import { Worker } from '../../runtime/worker.ts';
import type { Registry } from '../../schema/registry.ts';
import { planJoin } from '../plan.ts';
import { Joiner } from './joiner.ts';

export function streamEngine(context: PartContext, registry: Registry, join: JoinConfig, directory: string): Engine {
  const tables = new Tables(context, directory);
  const prepare: Engine['prepare'] = async () => {
    const basis = await readBasis(context, registry, join);
    if (!('event' in basis)) return basis;
    const plan = planJoin(context.names, join, basis);
    const parts = await setUp(context, registry, plan);
    await tables.adopt(basis, plan);
    const begin = (hand: Hand): Shift => {
      const { active, inputs, counts } = hand;
      const own = tables.copies.map(({ tasks, step }) =>
        Array.from({ length: step.partitions ?? 1 }, (_, task) =>
          step.partitions === undefined || active.includes(task) ? tasks.get(task) : undefined,
        ),
      );
      const clock = EventClock.of(context, plan, hand, tables);
      const joiner = new Joiner({ ...parts, tables: own, clock }, counts);
      return {
        clock: clock?.cut,
        run: (lease, ending) => new Worker(context, join, lease, tables, joiner, inputs, clock).run(ending),
      };
    };
    return { plan, schemaId: parts.outputSchemaId, inputs: parts.inputs, outputs: [join.topic], begin };
  };
  return { stores: tables, prepare };
}
