// Each rule's regression seed: a seed of its focused scenario that fails with the rule broken, and passes with it
// whole.
import { readFileSync, writeFileSync } from 'node:fs';

const SEEDS_FILE = new URL('regression-seeds.json', import.meta.url);
const SEARCHED_SEEDS_MAX = 60;

export function readRegressionSeeds() {
  return JSON.parse(readFileSync(SEEDS_FILE, 'utf8'));
}

/** Runs each rule's seed with the rule broken and then whole. A run that passes gives null. */
export async function runRegressions({ simulate, BROKEN_RULES }) {
  const seeds = readRegressionSeeds();
  const outcomes = {};
  for (const [rule, { problem }] of Object.entries(BROKEN_RULES)) {
    const seed = seeds[rule] ?? 1;
    const broken = (await simulate(seed, { focus: rule, broken: rule })) ?? null;
    const whole = (await simulate(seed, { focus: rule })) ?? null;
    outcomes[rule] = { seed, expected: problem.source, broken, whole };
  }
  return outcomes;
}

/** Tries the rule's last seed first, so that a seed which still works is kept. */
async function findSeed({ simulate, BROKEN_RULES }, rule, lastSeed = 1) {
  const candidates = new Set([lastSeed, ...Array.from({ length: SEARCHED_SEEDS_MAX }, (_, at) => at + 1)]);
  for (const seed of candidates) {
    const problem = await simulate(seed, { focus: rule, broken: rule });
    if (!BROKEN_RULES[rule].problem.test(problem ?? '')) continue;
    const fault = await simulate(seed, { focus: rule });
    if (fault === undefined) return { seed, report: `seed ${seed} fails with it broken: ${problem}` };
    const replay = `npm run simulate -- ${seed} --focus ${rule} --trace`;
    return { report: `seed ${seed} fails with NO rule broken: ${fault}\n  See it with: ${replay}` };
  }
  const advice = 'Check that its override still breaks the rule, and that its scenario still needs the rule.';
  return { report: `none of ${candidates.size} seeds fails with ${BROKEN_RULES[rule].problem}. ${advice}` };
}

/** Finds a seed for every rule, and stores them. Returns whether every rule has one. */
export async function renewRegressionSeeds(simulation) {
  const lastSeeds = readRegressionSeeds();
  const seeds = {};
  let hasAll = true;
  for (const rule of Object.keys(simulation.BROKEN_RULES)) {
    const { seed, report } = await findSeed(simulation, rule, lastSeeds[rule]);
    console.log(`${rule}: ${report}`);
    seeds[rule] = seed ?? lastSeeds[rule];
    hasAll &&= seed !== undefined;
  }
  writeFileSync(SEEDS_FILE, `${JSON.stringify(seeds, null, 2)}\n`);
  return hasAll;
}
