// The functions that take a time zone. Postgres's parser turns AT TIME ZONE into a call of `timezone`.
import { fail } from '../../schema/incomputable.ts';
import { localClock } from '../local-time.ts';
import { TIME_UNITS, type TimeUnit } from '../time-units.ts';
import { finiteTime, isInfiniteTime } from '../types/times.ts';
import { partsOf } from './intervals.ts';
import { argumentReader, type Overload, type Overloads, overload } from './overload.ts';
import { unitCheck, unitOf } from './time-fields.ts';

const zones = argumentReader(localClock, 'a text is not the name of a time zone');

function ifFinite(micros: bigint, change: (micros: bigint) => bigint): bigint {
  return isInfiniteTime(micros) ? micros : finiteTime(change(micros));
}

const toLocal = (zone: string, instant: bigint): bigint => ifFinite(instant, (at) => zones.read(zone).toLocal(at));
const toInstant = (zone: string, local: bigint): bigint => ifFinite(local, (at) => zones.read(zone).toInstant(at));

function truncate(unit: string, instant: bigint, zone: string): bigint {
  return ifFinite(instant, (at) => zones.read(zone).truncate(at, unitOf(unit) as TimeUnit));
}

const checkTruncation: Overload['check'] = (constants) => {
  unitCheck('date_trunc', TIME_UNITS)(constants);
  zones.checkAt(2)!(constants);
};

function offsetOf(interval: string): bigint {
  const { months, days, micros } = partsOf(interval);
  return months === 0n && days === 0n ? micros : fail('the offset of a time zone has months or days');
}

export const ZONE_FUNCTIONS: Overloads = {
  timezone: [
    overload(['text', 'timestamptz'], 'timestamp', toLocal, zones.checkAt(0)),
    overload(['text', 'timestamp'], 'timestamptz', toInstant, zones.checkAt(0)),
    overload(['interval', 'timestamptz'], 'timestamp', (zone, instant) =>
      ifFinite(instant, (at) => at + offsetOf(zone)),
    ),
    overload(['interval', 'timestamp'], 'timestamptz', (zone, local) => ifFinite(local, (at) => at - offsetOf(zone))),
  ],
  date_trunc: [overload(['text', 'timestamptz', 'text'], 'timestamptz', truncate, checkTruncation)],
};
