#!/usr/bin/env node
import { CommanderError } from 'commander';
import { exitCodeOf, named } from '../base/errors.ts';
import { LOGGERS } from '../base/logger.ts';
import { packageVersion } from '../base/package-file.ts';
import { causeOf } from '../base/problem.ts';
import { program } from './commands.ts';

// It is no failure when a reader such as `head` closes the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

// A log file on a full disk must not end the process.
process.stderr.on('error', () => undefined);

const root = program().addHelpText('after', '\n`evert --version` shows the release.');
// Commander takes a root option anywhere in the line, so `--version` would otherwise hide the option of `join drop`.
if (process.argv[2] === '--version') root.version(packageVersion());

/** Prints the cause and the fix, and gives the exit code. A stack trace is shown only on request. */
function report(thrown: unknown): number {
  const error = named(thrown);
  const { code, message, fix } = causeOf(error);
  const advice = code === 'UNEXPECTED' ? `${fix} EVERT_DEBUG=1 shows where it happened.` : fix;
  if (root.opts().logFormat === 'json') LOGGERS.json('evert', `${message}. ${advice}`);
  else console.error(`evert: ${message}\n${advice}`);
  if (process.env.EVERT_DEBUG) console.error(thrown);
  return exitCodeOf(error);
}

// Node raises an unhandled rejection as this too. The process's state is then unknown, so it must end.
process.on('uncaughtException', (error) => process.exit(report(error)));

try {
  await root.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else process.exitCode = report(error);
}
