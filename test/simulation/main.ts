// npm run simulate -- 1-500. See docs/simulation.md.
import { Command, InvalidArgumentError, Option } from 'commander';
import { BROKEN_RULES } from './broken-rules.ts';
import { loadSimulation } from './bundle.ts';

const SEED_MAX = 2 ** 32 - 1;

function addRange(text, ranges = []) {
  const [, first, last = first] = /^(\d+)(?:-(\d+))?$/.exec(text) ?? [];
  if (Number(first) <= Number(last) && last <= SEED_MAX) return [...ranges, [Number(first), Number(last)]];
  throw new InvalidArgumentError(`Write a seed from 0 to ${SEED_MAX}, or a range such as 1-500.`);
}

function* seedsIn(ranges) {
  for (const [first, last] of ranges) for (let seed = first; seed <= last; seed++) yield seed;
}

const command = new Command('simulate')
  .argument('<seeds...>', 'a seed, or a range such as 1-500', addRange)
  .option('--trace', 'print every step, fault and record')
  .option('--bail', 'stop at the first seed that fails')
  .option('--json', 'print the summary as JSON')
  .addOption(new Option('--break <rule>', 'break a safety rule, in memory').choices(Object.keys(BROKEN_RULES)))
  .parse();
const options = command.opts();
const simulate = await loadSimulation(BROKEN_RULES[options.break]);

const [counts, failures] = [{}, []];
const coverage = {
  /** By step, how often a process was killed there. */
  steps: {},
  count(what, more = 1) {
    counts[what] = (counts[what] ?? 0) + more;
  },
};
// Most errors are expected, and their stacks would take a good share of the time.
Error.stackTraceLimit = options.trace ? 10 : 0;
let seeds = 0;
for (const seed of seedsIn(command.processedArgs[0])) {
  const lines = [`seed ${seed}`];
  const problem = await simulate(seed, coverage, options.trace && ((line) => lines.push(line)));
  if (options.trace) console.log(lines.join('\n'));
  if (++seeds % 500 === 0) console.error(`${seeds} seeds so far`);
  if (problem === undefined) continue;
  failures.push({ seed, problem });
  if (!options.json) console.log(`seed ${seed} fails: ${problem}`);
  if (options.bail) break;
}

const { user, system } = process.cpuUsage();
const steps = Object.keys(coverage.steps);
const neverKilledAt = steps.filter((step) => coverage.steps[step] === 0).sort();
const summary = {
  seeds,
  failures,
  cpuSeconds: Math.round((user + system) / 1e5) / 10,
  steps: steps.length,
  neverKilledAt,
  counts,
};
if (options.json) console.log(JSON.stringify(summary));
else {
  for (const [what, count] of Object.entries(counts).sort()) console.log(`${String(count).padStart(10)} ${what}`);
  console.log(`A process was killed at ${steps.length - neverKilledAt.length} of ${steps.length} kinds of step.`);
  console.log(`${failures.length} of ${seeds} seeds failed, in ${summary.cpuSeconds} s of CPU.`);
}
process.exitCode = failures.length > 0 ? 1 : 0;
