import { DEFAULT_TUNING, tuning } from '../../../base/tuning.ts';

/** A limit that is undefined goes back to the product's own. */
export function setLimits(limits) {
  for (const [name, value = DEFAULT_TUNING[name]] of Object.entries(limits)) {
    if (!(name in tuning)) throw new Error(`there is no limit ${name}: correct scenario.ts`);
    tuning[name] = value;
  }
}
