import type { JoinConfig } from '../../config/config.ts';
import type { Site } from '../../coordination/context.ts';
import type { Engine, Hand, Shift } from '../../runtime/engine.ts';
import { EventClock } from '../../runtime/event-clock.ts';
import { Tables } from '../../runtime/lookups/tables.ts';
import { setUp } from '../../runtime/set-up.ts';
import { readBasis } from '../../runtime/stage-inputs.ts';
import { Worker } from '../../runtime/worker.ts';
import type { Registry } from '../../schema/registry.ts';
import { planJoin } from '../plan.ts';
import { Joiner } from './joiner.ts';

export function streamEngine(site: Site, registry: Registry, join: JoinConfig, directory: string): Engine {
  const tables = new Tables(site, directory);
  const prepare: Engine['prepare'] = async () => {
    const basis = await readBasis(site, registry, join);
    if (!('event' in basis)) return basis;
    const plan = planJoin(site.names, join, basis);
    const parts = await setUp(site, registry, plan);
    await tables.adopt(basis, plan);
    const begin = (hand: Hand): Shift => {
      const { active, inputs, counts } = hand;
      const own = tables.copies.map(({ tasks, step }) =>
        Array.from({ length: step.partitions ?? 1 }, (_, task) =>
          step.partitions === undefined || active.includes(task) ? tasks.get(task) : undefined,
        ),
      );
      const clock = EventClock.of(site, plan, hand, tables);
      const joiner = new Joiner({ ...parts, tables: own, clock }, counts);
      return {
        clock: clock?.cut,
        run: (claim, ending) => new Worker(site, join, claim, tables, joiner, inputs, clock).run(ending),
      };
    };
    return { plan, schemaId: parts.outputSchemaId, inputs: parts.inputs, outputs: [join.topic], begin };
  };
  return { stores: tables, prepare };
}
