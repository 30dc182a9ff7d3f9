import { once } from 'node:events';
import type { Command } from 'commander';
import { EvertError } from '../base/errors.ts';
import { stderrLogger } from '../base/logger.ts';
import { loadConfig } from '../config/load.ts';
import { Pipeline } from '../pipeline/pipeline.ts';

export interface Session {
  readonly pipeline: Pipeline;
  /** Aborts at the first SIGINT or SIGTERM. A second ends the process at once, which is safe too. */
  readonly signal: AbortSignal;
  /** Prints a result as JSON if that was asked for, and else as `text` puts it. */
  report<Result>(result: Result, text: (result: Result) => string): Promise<void>;
}

const SIGNALS = ['SIGINT', 'SIGTERM'] as const;

export async function print(text: string): Promise<void> {
  if (!process.stdout.write(`${text}\n`)) await once(process.stdout, 'drain');
}

export async function inSession(command: Command, work: (session: Session) => Promise<void>): Promise<void> {
  const { config, json } = command.optsWithGlobals<{ config: string; json?: boolean }>();
  const stopping = new AbortController();
  const stop = (): void => {
    for (const signal of SIGNALS) process.off(signal, stop);
    stopping.abort(new EvertError('INTERRUPTED', 'stopped before the end', 'Run the command again.'));
  };
  for (const signal of SIGNALS) process.on(signal, stop);
  const leaveNoTrace = ['check', 'status', 'list'].includes(command.name());
  const pipeline = await Pipeline.open(loadConfig(config), { logger: stderrLogger, leaveNoTrace });
  const report: Session['report'] = (result, text) => print(json ? JSON.stringify(result) : text(result));
  await work({ pipeline, signal: stopping.signal, report }).finally(() => pipeline.close());
}
