import type { Command } from 'commander';
import { type ConnectorOutcome, reset, snapshot } from '../ops/connector-control.ts';
import { type InitOutcome, init } from '../ops/init.ts';
import { brokers, repeated, wholeNumber } from './arguments.ts';
import { inSession, invocation } from './session.ts';

const OUTCOMES: Record<ConnectorOutcome['status'], string> = {
  recovered: 'has a new slot, and its tables have been copied again',
  sound: 'has nothing to recover from; --force gives it a new slot anyway',
  dropped: 'has no slot and no publication now; its topics are kept',
};

function initText({ file, tables, indexes, skipped, needsVariable }: InitOutcome): string {
  const steps = [
    ...(needsVariable ? ['export DATABASE_URL=THE_URL'] : []),
    'evert check',
    'evert run --until-caught-up',
    indexes[0] ? `evert search ${indexes[0]} WORD` : `evert tail ${tables[0]} --from-start --until-caught-up`,
  ];
  const lines = [
    `wrote ${file}, which captures ${tables.join(', ')}`,
    ...skipped.map(({ reason }) => `left out: ${reason}`),
  ];
  return [...lines, 'Next:', ...steps.map((step) => `  ${step}`)].join('\n');
}

export function addConnectorCommands(root: Command): void {
  root
    .command('init')
    .description("write a first config from a database's tables")
    .argument('[url]', 'DATABASE_URL if left out')
    .option('--table <name>', 'capture only this table; may be repeated', repeated)
    .option('--kafka <brokers>', 'use these brokers, in place of the embedded log', brokers)
    .option('--force', 'replace the config file if there is one')
    .action(async (url, { table, kafka, force }, command) => {
      const { configFile, report } = invocation(command);
      await report(await init(configFile, { url, tables: table, brokers: kafka, force }, process.env), initText);
    });
  root
    .command('snapshot')
    .description('copy a table again, or add it to its running connector, while changes stream on')
    .argument('<table>')
    .option('--rate <rows>', 'read at most this many rows a second', wholeNumber)
    .action((name, { rate }, command) =>
      inSession(command, async ({ services, signal, report }) =>
        report(await snapshot(services.deployment, name, { rate, signal }), ({ table }) => `${table} has been copied`),
      ),
    );

  const connector = root.command('connector').description("recover or remove a connector's slot");
  const addReset = (purpose: 'recover' | 'drop', description: string, forced: string): Command =>
    connector
      .command(purpose)
      .description(description)
      .argument('[connector]', 'may be left out when there is one')
      .option('--force', forced)
      .action((name, { force }, command) =>
        inSession(command, async ({ services, signal, report }) =>
          report(
            await reset(services.deployment, name, { purpose, force, signal }),
            (outcome) => `connector ${outcome.connector} ${OUTCOMES[outcome.status]}`,
          ),
        ),
      );
  addReset(
    'recover',
    'make a new slot, and copy the tables again',
    'also when the slot is sound, or unknown to this log',
  );
  addReset('drop', 'remove the slot and the publication', 'also when the slot is unknown to this log');
}
