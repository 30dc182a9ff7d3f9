import { Aggregator } from '../../aggregates/aggregator.ts';
import { digest } from '../../base/digest.ts';
import { assertFormat } from '../../base/errors.ts';
import type { JoinConfig } from '../../config/config.ts';
import { tableTopic } from '../../config/topics.ts';
import type { PartContext } from '../../coordination/context.ts';
import { TableLedger, tableLedgerTopic } from '../../coordination/table-ledger.ts';
import type { Registry } from '../../schema/registry.ts';
import { loadSteps } from '../../steps/load-steps.ts';
import { Stepper } from '../../steps/stepper.ts';
import type { Engine, Hand, Shift } from '../engine.ts';
import { EventClock } from '../event-clock.ts';
import { EventReader } from '../event-reader.ts';
import { Tables } from '../lookups/tables.ts';
import { setUp } from '../set-up.ts';
import { readBasis } from '../stage-inputs.ts';
import { carryOver, TaskStates } from '../task-states.ts';
import { stateTopic } from '../topics.ts';
import { OPERATOR_STATE_FORMAT, planOperator } from './operator-plan.ts';
import { OperatorStores } from './operator-stores.ts';
import { OperatorWorker } from './operator-worker.ts';
import { Outputs } from './outputs.ts';
import { Task } from './task.ts';

export function operatorEngine(context: PartContext, registry: Registry, join: JoinConfig, directory: string): Engine {
  const config = join.operator!;
  const [changelog, notes] = [
    config.by && stateTopic(context.names, join),
    join.asTable && tableLedgerTopic(join.topic),
  ];
  const tables = new Tables(context, directory);
  const stores = new OperatorStores(
    tables,
    changelog ? new TaskStates(context, join, directory, changelog) : undefined,
  );
  const prepare: Engine['prepare'] = async () => {
    const steps = config.kind === 'steps' ? await loadSteps(join, config) : undefined;
    const basis = await readBasis(context, registry, join);
    if (!('event' in basis)) return basis;
    const plan = planOperator(context.names, join, basis);
    const own = {
      hops: [changelog, notes].flatMap((topic) => topic ?? []),
      frozen: { format: OPERATOR_STATE_FORMAT, schemas: {} },
    };
    const { outputSchemaId: schemaId, hopSchemaIds, inputs, version } = await setUp(context, registry, plan, own);
    assertFormat(`the state of ${join.name}`, version.frozen?.format, OPERATOR_STATE_FORMAT);
    if (changelog) await context.log.ensureTopic(changelog, tableTopic({ partitions: join.partitions }));
    if (notes) await new TableLedger(context, join.topic).recordWriter(join);
    await tables.adopt(basis, plan);

    const begin = (hand: Hand): Shift => {
      const { active, counts } = hand;
      const states = new Map([...(stores.states?.held ?? [])].filter(([task]) => active.includes(task)));
      const tasks = new Map(
        (changelog ? [...states.keys()] : active).map((task) => [task, new Task(task, states.get(task))]),
      );
      const clock = EventClock.of(context, plan, hand, tables);
      const eventReader = new EventReader(plan, registry, hopSchemaIds, clock);
      const outputs = new Outputs(context.names, plan, schemaId, states, counts);
      const operator = steps
        ? new Stepper(plan, steps, tables.tasks, outputs, counts)
        : new Aggregator(plan, eventReader.layout, outputs);
      const work = {
        plan,
        eventReader,
        operator,
        outputs,
        tasks,
        counts,
        stores,
        clock,
        inputs: hand.inputs,
        hopSchemaId: hopSchemaIds[0],
      };
      const captureId = digest([join.topic, version.createdAtMs]);
      return {
        table: plan.tableKey && { topic: join.topic, captureId, key: plan.tableKey, ...carryOver(hand) },
        clock: clock?.cut,
        run: (lease, ending) => new OperatorWorker(context, work, lease).run(ending),
      };
    };
    return { plan, schemaId, inputs, outputs: [join.topic, ...(changelog ? [changelog] : [])], begin };
  };
  return { stores, prepare };
}
