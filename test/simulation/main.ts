// npm run simulate -- 1-500. See docs/simulation.md.
import { Command, InvalidArgumentError, Option } from 'commander';
import { loadSimulation } from './bundle.ts';
import { renewRegressionSeeds, runRegressions } from './regressions.ts';

const SEED_MAX = 2 ** 32 - 1;

function addRange(text, ranges = []) {
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
  if (Number(first) <= Number(last) && last <= SEED_MAX) return [...ranges, [Number(first), Number(last)]];
  throw new InvalidArgumentError(`Write a seed from 0 to ${SEED_MAX}, or a range such as 1-500.`);
}

function* seedsIn(ranges) {
  for (const [first, last] of ranges) for (let seed = first; seed <= last; seed++) yield seed;
}

function printSummary({ seeds, failures, cpuSeconds, steps, neverKilledAt, counts }) {
  for (const [what, count] of Object.entries(counts).sort()) console.log(`${String(count).padStart(10)} ${what}`);
  console.log(`A process was killed at ${steps - neverKilledAt.length} of ${steps} kinds of step.`);
  console.log(`${failures.length} of ${seeds} seeds failed, in ${cpuSeconds} s of CPU.`);
}

async function runSeeds(ranges, options) {
  if (options.trace) Error.stackTraceLimit = 10;
  const coverage = new simulation.Coverage();
  const failures = [];
  let seeds = 0;
  for (const seed of seedsIn(ranges)) {
    const lines = [`seed ${seed}`];
    const onLine = options.trace && ((line) => lines.push(line));
    const problem = await simulation.simulate(seed, { focus: options.focus, broken: options.break, onLine, coverage });
    if (options.trace) console.log(lines.join('\n'));
    if (++seeds % 500 === 0) console.error(`${seeds} seeds so far`);
    if (problem === undefined) continue;
    failures.push({ seed, problem });
    if (!options.json) console.log(`seed ${seed} fails: ${problem}`);
    if (options.bail) break;
  }

  const { user, system } = process.cpuUsage();
  const { counts, killsByStep } = coverage;
  const steps = Object.keys(killsByStep);
  const summary = {
    seeds,
    failures,
    cpuSeconds: Math.round((user + system) / 1e5) / 10,
    steps: steps.length,
    neverKilledAt: steps.filter((step) => killsByStep[step] === 0).sort(),
    counts,
  };
  if (options.json) console.log(JSON.stringify(summary));
  else printSummary(summary);
  process.exitCode = failures.length > 0 ? 1 : 0;
}

const simulation = await loadSimulation();
const rules = Object.keys(simulation.BROKEN_RULES);
// Most errors are expected, and their stacks would take a good share of the time.
Error.stackTraceLimit = 0;

const program = new Command('simulate');
program
  .command('seeds', { isDefault: true })
  .description('run these seeds (the default command)')
  .argument('<seeds...>', 'a seed, or a range such as 1-500', addRange)
  .option('--trace', 'print every step, fault and record')
  .option('--bail', 'stop at the first seed that fails')
  .option('--json', 'print the summary as JSON')
  .addOption(new Option('--break <rule>', 'break a safety rule, in memory').choices(rules))
  .addOption(new Option('--focus <rule>', 'run the scenario in which a rule is often needed').choices(rules))
  .action(runSeeds);
program
  .command('regressions')
  .description("run each rule's regression seed with the rule broken and whole, and print the outcomes as JSON")
  .action(async () => console.log(JSON.stringify(await runRegressions(simulation), null, 2)));
program
  .command('find-seeds')
  .description('find a regression seed for every rule, and store them in regression-seeds.json')
  .action(async () => {
    process.exitCode = (await renewRegressionSeeds(simulation)) ? 0 : 1;
  });
await program.parseAsync();
