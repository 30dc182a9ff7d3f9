import type { JoinConfig } from '../config/config.ts';
import type { Site } from '../log/site.ts';
import type { Registry } from '../schema/registry.ts';
import { readBasis } from './basis.ts';
import type { Engine, Hand, Shift } from './engine.ts';
import { EventClock } from './event-clock.ts';
import { Joiner } from './joiner.ts';
import { planJoin } from './plan.ts';
import { setUp } from './set-up.ts';
import { Tables } from './tables.ts';
import { Worker } from './worker.ts';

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
