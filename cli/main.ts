#!/usr/bin/env node
import { CommanderError } from 'commander';
import { EvertError, exitCodeOf, explain, messageOf } from '../base/errors.ts';
import { LOGGERS } from '../base/logger.ts';
import { packageVersion } from '../base/package-file.ts';
import { program } from './commands.ts';

// It is no failure when a reader such as `head` closes the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

/** Any write can find the disk full, and Node, LevelDB and SQLite each have a message of their own for that. */
const FULL_DISK = /no space left on device|disk is full|disk quota exceeded/i;
const FULL_DISK_FIX = 'Make room where the data folder is, and start again: it goes on from its last commit.';

const root = program().addHelpText('after', '\n`evert --version` shows the release.');
// Commander takes a root option anywhere in the line, so `--version` would otherwise hide the option of `join drop`.
if (process.argv[2] === '--version') root.version(packageVersion());
try {
  await root.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
  else if (!(error instanceof EvertError) && FULL_DISK.test(messageOf(error))) {
    LOGGERS[root.opts().logFormat as keyof typeof LOGGERS]('evert', `the disk is full. ${FULL_DISK_FIX}`);
    process.exitCode = 1;
  } else {
    if (root.opts().logFormat === 'json') LOGGERS.json('evert', explain(error));
    else console.error(error instanceof EvertError ? `evert: ${error.message}\n${error.fix}` : error);
    process.exitCode = exitCodeOf(error);
  }
}
