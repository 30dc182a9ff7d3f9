import { DEFAULT_TUNING, tuning } from '../../../base/tuning.ts';

/** A value that is undefined or left out goes back to its default, so that no seed depends on the one before. */
export function setTuning(values) {
  // The simulated network ends a connection that loses a message, so none stays silent.
  Object.assign(tuning, DEFAULT_TUNING, { postgresSilenceMs: Number.MAX_SAFE_INTEGER });
  for (const [name, value] of Object.entries(values)) {
    if (!(name in tuning)) throw new Error(`there is no tuning value ${name}: correct the scenario`);
    if (value !== undefined) tuning[name] = value;
  }
}
