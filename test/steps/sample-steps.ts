import { createDriver } from '../../index.ts';
import { EVENT_SCHEMA, NO_DATABASE, newProject } from '../support/project.ts';

export const optional = (name, type = 'string') => ({ name, type: ['null', type], default: null });
export const withFields = (...fields) => ({ ...EVENT_SCHEMA, fields: [...EVENT_SCHEMA.fields, ...fields] });

const MODULE = `import { derive, enrich, filter, fold } from 'evert';
interface Visit { n: number; page: string; userId: string | null }

export const noBots = filter<Visit>(({ page }) => page !== 'robots');
export const loud = enrich<Visit>(({ page }) => (page === 'home' ? undefined : { note: page.toUpperCase() }));
export const clean = [noBots, [loud]];
export const parents = derive<Visit>((visit) =>
  visit.page.includes('/') ? [{ ...visit, page: visit.page.replace(/\\/[^/]*$/, '') }] : undefined);
export const echo = derive<Visit>((visit) => (visit.page === 'echo' ? visit : undefined));
export const label = ({ text }: { text: string }) => enrich(() => ({ note: text }));
export const named = enrich<Visit>(({ userId }, { lookup }) => ({ note: lookup('users', userId)?.name }));
export const typo = enrich(({ page }) => (page === 'typo' ? { noet: 'x' } : undefined));
export const slow = enrich(async () => ({}));
export const notAStep = 3;

export const numbered = enrich<Visit, number>(({ page }, { store }) => {
  store.set('visits', (store.get('visits') ?? 0) + 1);
  if (page === 'secret' && !process.env.STEP_IS_FIXED) throw new Error('cannot take ' + page);
  return { note: String(store.get('visits')) };
});

const counting = () => enrich((_, { store }) => void store.set('n', 1));
export const twoCounters = [counting(), counting()];
export const longer = [filter(() => true), numbered];
export const tally = fold((row) => ({ ...row, visits: (row?.visits ?? 0) + 1 }));
export const alarm = enrich((_, { setTimer, time }) => setTimer(time + 1), { onTimer() { throw new Error('rang'); } });

export const ticking = enrich<Visit, number>(
  ({ n }, { store, setTimer, clearTimer, time }) => {
    n === 0 ? setTimer(time + 1000) : clearTimer();
    return { note: String(store.get('ticks')) };
  },
  { onTimer(_, { store, setTimer, time }) { store.set('ticks', (store.get('ticks') ?? 0) + 1); setTimer(time + 1000); } },
);

export const absence = filter<Visit, Visit>(
  (visit, { store, setTimer, time }) => {
    if (visit.page === 'gone') return true;
    store.set('last', visit);
    setTimer(time + 1000);
    return true;
  },
  { onTimer: (_, { store, time }) => ({ ...store.get('last')!, page: 'gone', at: new Date(time) }) },
);

export const cart = fold<Visit, { pages: string[] }>(
  (row, { page }, { setTimer, clearTimer, time }) => {
    if (page === 'leave') return null;
    if (page === 'wait') return void setTimer(time + 500, 'empty');
    clearTimer('empty');
    return { pages: [...(row?.pages ?? []), page] };
  },
  { onTimer: () => ({ pages: [] }) },
);`;

export async function withSteps(steps, more = {}) {
  const project = await newProject(
    'embedded',
    { joins: {}, connectors: {}, ...more },
    more.connectors ? {} : NO_DATABASE,
  );
  project.write('steps.ts', MODULE);
  project.write('noted.avsc', withFields(optional('note')));
  const declare = (own) =>
    project.configure({ steps: { out: { stream: 'events', module: 'steps.ts', schema: 'noted.avsc', ...own } } });
  declare(steps);
  const drain = (events) => {
    const driver = createDriver(project.configFile, { env: project.env });
    for (const [n, event] of events.entries()) driver.send('events', { n, at: n, ...event });
    return driver.drain('out');
  };
  return { project, declare, drain };
}

export const pages = (...names) => names.map((page) => ({ page }));
