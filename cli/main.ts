#!/usr/bin/env node
import { CommanderError } from 'commander';
import { EvertError, exitCodeOf, explain, messageOf } from '../base/errors.ts';
import { LOGGERS } from '../base/logger.ts';
import { packageVersion } from '../base/package-file.ts';
import { program } from './commands.ts';

// A reader that has had enough, such as `head`, is no failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

/** Node, LevelDB and SQLite each have their words for it, and any write can be the one. */
const FULL_DISK = /no space left on device|disk is full|disk quota exceeded/i;
const FULL_DISK_FIX = 'Make room where the data folder is, and start again: it goes on from its last commit.';

const root = program().addHelpText('after', '\n`evert --version` shows the release.');
// An option of the root is taken anywhere in the line, and `join drop` has one of this name.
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
