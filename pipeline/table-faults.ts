// What a command that waits for a connector makes of a table that has stopped, or that lacks a row.

import { type ErrorCode, EvertError } from '../base/errors.ts';
import type { Cause } from '../base/problem.ts';
import type { TableConfig } from '../config/config.ts';
import { type CaptureCut, isHalted, leftOutCause } from '../connectors/capture-cut.ts';

function errorOf({ code, message, fix, sql }: Cause & { readonly sql?: string }): EvertError {
  const error = new EvertError(code as ErrorCode, message, fix);
  return sql === undefined ? error : Object.assign(error, { sql });
}

/** Gives the error of the first of these tables that has stopped, and is not on its way back. */
export function stopError(
  { tables }: CaptureCut,
  topics: readonly { readonly topic: string }[],
): EvertError | undefined {
  const halted = topics.map(({ topic }) => tables[topic]).find((table) => table && isHalted(table));
  return halted && errorOf(halted.stopped!);
}

/** Gives the first thing that keeps a connector's topics and streams from having all that Postgres has. */
export function faultIn(cut: CaptureCut, configs: readonly TableConfig[]): EvertError | undefined {
  const { tables, outboxes = {} } = cut;
  const lacking = configs.find(({ topic }) => tables[topic]?.leftOut?.rows.length);
  const ofOutbox = Object.values(outboxes).find(({ failure }) => failure)?.failure;
  const cause = ofOutbox ?? (lacking && leftOutCause(lacking.name, tables[lacking.topic]!.leftOut!));
  return stopError(cut, configs) ?? (cause && errorOf(cause));
}
