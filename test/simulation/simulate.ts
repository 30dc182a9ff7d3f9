// The bundle's entry. Loading it takes over the clock of this Node process.
// The product loads the connector on demand. Load it here, or a process's first seed would differ from its later ones.
import '../../connectors/run-connector.ts';
import { BROKEN_RULES } from './broken-rules.ts';
import { replaceGlobals } from './edges/globals.ts';
import { World } from './world.ts';

replaceGlobals();

export { BROKEN_RULES };

/** What the seeds of one command have exercised. */
export class Coverage {
  /** How often each kind of fault, work and check has happened. */
  readonly counts = {};
  /** How often a process was killed at each step that has been taken. */
  readonly killsByStep = {};

  count(what, more = 1) {
    this.counts[what] = (this.counts[what] ?? 0) + more;
  }
}

/**
 * Runs one seed, and gives its problem, or undefined if it passes.
 * `focus` names the rule whose scenario to run, and `broken` the rule to break meanwhile. `onLine` takes the trace.
 */
export async function simulate(seed, { focus, broken, onLine, coverage = new Coverage() }) {
  const restore = broken && BROKEN_RULES[broken].break();
  try {
    const world = new World(seed, coverage, { focus: focus && BROKEN_RULES[focus].focus, onLine });
    const problem = await world.run();
    coverage.count('simulated seconds', Math.round(world.clock.elapsedMs / 1000));
    coverage.count('scheduled events', world.clock.eventCount);
    return problem;
  } finally {
    restore?.();
  }
}
