// Named time zones and their offsets from UTC, as Intl knows them.
import { EvertError } from '../base/errors.ts';
import { DAY_MS, SECOND_MS } from '../base/time.ts';

const DAYS_KEPT_MAX = 20_000;

interface Zone {
  readonly name: string;
  readonly format: Intl.DateTimeFormat;
}

/** A DateTimeFormat is slow to make, so each zone is kept, under its name in lower case. */
const zones = new Map<string, Zone>();

function zoneOf(timeZone: string): Zone {
  const key = timeZone.toLowerCase();
  if (!zones.has(key)) {
    const format = new Intl.DateTimeFormat('en', { timeZone, timeZoneName: 'longOffset' });
    zones.set(key, { name: format.resolvedOptions().timeZone, format });
  }
  return zones.get(key)!;
}

/** Checks the name of a zone, and gives its usual spelling. */
export function zoneNamed(name: string): string {
  try {
    // A bare offset such as +02:00 is refused, because Postgres and Intl read its sign in opposite ways.
    if (/^[a-z]/i.test(name)) return zoneOf(name).name;
  } catch {
    // Intl does not know the name, which the error below says.
  }
  throw new EvertError('BAD_USAGE', `there is no time zone "${name}"`, 'Write it as Europe/Oslo.');
}

function lookUpOffsetMs({ format }: Zone, ms: number): number {
  const [, sign, hours = 0, minutes = 0, seconds = 0] =
    /([+-])(\d\d):(\d\d)(?::(\d\d))?$/.exec(format.format(ms)) ?? [];
  return (sign === '-' ? -1 : 1) * ((Number(hours) * 60 + Number(minutes)) * 60 + Number(seconds)) * SECOND_MS;
}

/** Makes the function that gives how many milliseconds the zone's clocks are ahead of UTC at a time. */
export function zoneOffsets(timeZone: string): (ms: number) => number {
  const zone = zoneOf(timeZone);
  const offsetsByDay = new Map<number, number>();
  const offsetAtStartOf = (day: number): number => {
    if (offsetsByDay.size > DAYS_KEPT_MAX) offsetsByDay.clear();
    if (!offsetsByDay.has(day)) offsetsByDay.set(day, lookUpOffsetMs(zone, day * DAY_MS));
    return offsetsByDay.get(day)!;
  };
  // Intl is slow, so it is asked about the time itself only on a day when the offset changes.
  return (ms) => {
    const day = Math.floor(ms / DAY_MS);
    const offset = offsetAtStartOf(day);
    return offset === offsetAtStartOf(day + 1) ? offset : lookUpOffsetMs(zone, ms);
  };
}
