#!/usr/bin/env node
import { CommanderError } from 'commander';
import { EvertError, exitCodeOf, explain } from '../base/errors.ts';
import { LOGGERS } from '../base/logger.ts';
import { program } from './commands.ts';

// A reader that has had enough, such as `head`, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

const root = program();
try {
  await root.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else {
    if (root.opts().logFormat === 'json') LOGGERS.json('evert', explain(error));
    else console.error(error instanceof EvertError ? `evert: ${error.message}\n${error.fix}` : error);
    process.exitCode = exitCodeOf(error);
  }
}
