// Plans steps from their config and the schemas of their inputs. It reads and writes nothing.

import type { StepsConfig } from '../config/config.ts';
import type { KeyPart } from '../coordination/cuts.ts';
import type { Names } from '../coordination/names.ts';
import { keyPartOf } from '../runtime/key-part.ts';
import type { Grouping, OperatorOutput, OperatorPlan } from '../runtime/operators/operator-plan.ts';
import { planOperator } from '../runtime/operators/operator-plan.ts';
import type { InputSchemas } from '../runtime/plan.ts';
import { keySource } from '../schema/keys/key-text.ts';
import type { Schema } from '../schema/schema.ts';
import { findField } from '../schema/types.ts';

export type StepsPlan = OperatorPlan<StepsConfig>;

function planOutput(steps: StepsConfig, event: Schema, group: Grouping | undefined): OperatorOutput {
  const { name, place } = steps;
  const output = steps.schema ?? event;
  const key = place.at('key').check(() => steps.key?.map((path) => keySource(findField(output.type, path, name))));
  const keyOfFold = (): KeyPart[] => group!.record.fields.map((field) => keyPartOf(output.type, field.name, name));
  const tableKey = steps.output === 'rows' ? place.at('schema').check(keyOfFold) : undefined;
  return { output, key, tableKey, identity: [key?.map(({ field }) => field.names), tableKey] };
}

export function planSteps(names: Names, steps: StepsConfig, schemas: InputSchemas): StepsPlan {
  return planOperator(names, steps, schemas, (_, group) => planOutput(steps, schemas.event, group));
}
