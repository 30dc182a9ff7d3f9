// The bundle's entry. Loading it takes over the clock of this Node process.
// What the product loads on demand is loaded now, or a process's first seed would differ from its later ones.
import '../../connectors/run-connector.ts';
import { replaceGlobals } from './edges/globals.ts';
import { World } from './world.ts';

replaceGlobals();

/** `coverage` is added to. `onLine` takes the trace. */
export async function simulate(seed, coverage, onLine) {
  const world = new World(seed, coverage, onLine);
  const failure = await world.run();
  coverage.count('simulated seconds', Math.round(world.clock.elapsedMs / 1000));
  coverage.count('scheduled events', world.clock.eventCount);
  return failure;
}
