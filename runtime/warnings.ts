// What a plan has to say of a config that it still runs.

import type { Place } from '../config/place.ts';
import type { SqlWarning, Warn } from '../sql/warnings.ts';

export interface PlanWarning extends SqlWarning {
  readonly place: Place;
}

/** Gives a `warn` for `compile`, which adds to the list with this place in the config. */
export function warnAt(place: Place, warnings: PlanWarning[]): Warn {
  return (warning) => void warnings.push({ ...warning, place });
}
