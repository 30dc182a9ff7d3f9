// Each event is counted in its window once, or else is a dead letter for being late. A closed window never changes.
import { difference, lastOfEachKey } from './difference.ts';
import { GRACE_MS, WINDOW_MS } from './scenario.ts';

const startOf = ({ timeMs }) => timeMs - (timeMs % WINDOW_MS);

export function windowsProblem({ workload: { events }, scenario }, records, deadLetters) {
  const { idle, partitions } = scenario.config.streams.views;
  const latestMs = Array(partitions).fill(0);
  const counted = [];
  for (const event of events) {
    // A skewed event neither moves its partition's time on, nor is judged by it.
    const isSkewed = event.timeMs !== event.at;
    const isLate = !isSkewed && startOf(event) + WINDOW_MS + GRACE_MS <= latestMs[event.partition];
    if (!isSkewed) latestMs[event.partition] = Math.max(latestMs[event.partition], event.timeMs);
    const letters = deadLetters.filter(({ value }) => value.id === event.id).length;
    // An idle partition does not hold the watermark back, so its next event can be late by the other partitions' time.
    const isRight = isLate ? letters === 1 : letters <= (idle === 'forever' && !isSkewed ? 0 : 1);
    if (!isRight) return `event ${event.id} is ${isLate ? 'late' : 'in time'}, and has ${letters} dead letters`;
    if (letters === 0) counted.push(event);
  }

  const reachedMs = idle === 'forever' ? Math.min(...latestMs) : Infinity;
  const wanted = new Map();
  for (const event of counted) {
    const startMs = startOf(event);
    const key = `${event.viewed_id} at ${startMs}`;
    const { views = 0, ids = 0 } = wanted.get(key) ?? {};
    wanted.set(key, { isClosed: startMs + WINDOW_MS + GRACE_MS <= reachedMs, views: views + 1, ids: ids + event.id });
  }
  const rows = records.map(({ value: { viewed_id, windowStart, windowClosed, views, ids } }) => ({
    key: `${viewed_id} at ${windowStart}`,
    value: { isClosed: windowClosed, views, ids },
  }));
  const reopened = rows.find(
    ({ key, value }, at) => value.isClosed && rows.findLastIndex((row) => row.key === key) > at,
  );
  return reopened
    ? `the window of ${reopened.key} was written after it had closed`
    : difference('counts', lastOfEachKey(rows), wanted);
}
