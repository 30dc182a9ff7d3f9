// The world that is being simulated, for the modules that stand in for the product's edges.
import type { World } from '../world.ts';

export let world: World;

export function enter(next) {
  world = next;
}

export const ownDisk = () => world.clock.current.machine.disk;

/** Runs `release` when the running process dies, or sooner if the returned function is called. */
export function untilDeath(release) {
  const { atDeath } = world.clock.current;
  atDeath.add(release);
  return () => void (atDeath.delete(release) && release());
}
