// The functions that take a time zone. Postgres's parser turns AT TIME ZONE into a call of `timezone`.
import { localClock } from '../local-time.ts';
import type { TimeUnit } from '../time-units.ts';
import { finiteTime, isInfiniteTime } from '../types/times.ts';
import { argumentReader, type Overloads, overload } from './overload.ts';

const zones = argumentReader(localClock, 'a text is not the name of a time zone');

function ifFinite(micros: bigint, change: (micros: bigint) => bigint): bigint {
  return isInfiniteTime(micros) ? micros : finiteTime(change(micros));
}

const toLocal = (zone: string, instant: bigint): bigint => ifFinite(instant, (at) => zones.read(zone).toLocal(at));
const toInstant = (zone: string, local: bigint): bigint => ifFinite(local, (at) => zones.read(zone).toInstant(at));

function truncate(unit: string, instant: bigint, zone: string): bigint {
  return ifFinite(instant, (at) => zones.read(zone).truncate(at, unit.toLowerCase() as TimeUnit));
}

export const ZONE_FUNCTIONS: Overloads = {
  timezone: [
    overload(['text', 'timestamptz'], 'timestamp', toLocal, zones.checkAt(0)),
    overload(['text', 'timestamp'], 'timestamptz', toInstant, zones.checkAt(0)),
  ],
  date_trunc: [overload(['text', 'timestamptz', 'text'], 'timestamptz', truncate, zones.checkAt(2))],
};
