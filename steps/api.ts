// The part of the public API that steps are written with.
export { countryOfIp } from './country-of-ip.ts';
export { durationMs } from './duration.ts';
export { pairEvents } from './pair-events.ts';
export { derive, enrich, type Fields, filter, fold, type Step, type StepContext } from './step.ts';
