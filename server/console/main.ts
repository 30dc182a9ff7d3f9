// The console's entry point: it polls the server, draws the page, and handles clicks.
import type { Overview } from '../../ops/overview.ts';
import { type Action, confirmAction, sendAction } from './actions.ts';
import { call, Failure, hasToken, setToken } from './api.ts';
import { diagram } from './diagram.ts';
import { badge, el, patch } from './dom.ts';
import { allProblems, toneOf } from './health.ts';
import { type ActionStatus, indexCard } from './index-card.ts';
import { auditsCard, deadLettersCard, partsCard, problemList } from './panels.ts';
import { Rates } from './rates.ts';

const POLL_INTERVAL_MS = 1500;
const POLL_TIMEOUT_MS = 15_000;
const SUCCESS_SHOWN_MS = 8000;

const byId = <Kind extends HTMLElement>(id: string): Kind => document.getElementById(id) as Kind;
const header = byId('header');
const main = byId('main');
const login = byId<HTMLFormElement>('login');
const rates = new Rates();
const lastActionByIndex = new Map<string, ActionStatus>();
let overview: Overview | undefined;
/** While this is set, the last poll has failed and the page is out of date. */
let pollError: string | undefined;

function verdictOf(problemCount: number): string {
  if (pollError) return 'Out of date';
  return problemCount > 0 ? `${problemCount} to look at` : 'All is well';
}

function draw(): void {
  const problems = overview ? allProblems(overview) : [];
  const verdict = verdictOf(problems.length);
  const deployment =
    overview && el('span', { class: 'muted' }, [overview.namespace, `${overview.log} log`].filter(Boolean).join(' · '));
  const summary = login.hidden && badge(pollError ? 'bad' : toneOf(problems), verdict);
  patch(header, el('header', { id: 'header' }, el('h1', {}, 'Evert'), deployment, summary));
  document.title = login.hidden ? `${verdict} · Evert` : 'Evert';
  const listed = problemList(pollError ? [{ tone: 'bad', subject: 'No answer.', text: pollError }] : problems);
  const context = { nowMs: overview?.atMs ?? 0, rates, lastActionByIndex };
  const cards = overview && [
    el(
      'section',
      { class: 'card', 'aria-label': 'Pipeline' },
      el('h2', {}, 'Pipeline'),
      diagram(overview.nodes, rates),
    ),
    ...overview.nodes.filter(({ kind }) => kind === 'index').map((node) => indexCard(node, context)),
    partsCard(overview),
    el('div', { class: 'pair' }, deadLettersCard(overview), auditsCard(overview)),
  ];
  patch(main, el('main', { id: 'main', class: pollError && 'stale', hidden: !login.hidden }, listed, cards));
}

async function poll(): Promise<void> {
  try {
    overview = await call<Overview>('console/overview', undefined, AbortSignal.timeout(POLL_TIMEOUT_MS));
    rates.record(overview);
    pollError = undefined;
    login.hidden = true;
  } catch (error) {
    pollError = (error as Error).message;
    login.hidden = !(error instanceof Failure && (error.status === 401 || error.status === 403));
    byId('login-problem').textContent = hasToken() ? pollError : '';
  }
  draw();
}

async function act(dataset: DOMStringMap): Promise<void> {
  const action = dataset.action as Action;
  const index = dataset.index ?? '';
  const generation = dataset.generation === undefined ? undefined : Number(dataset.generation);
  const options = await confirmAction(byId('dialog'), action, index, generation);
  if (!options) return;
  lastActionByIndex.set(index, { tone: 'busy', text: 'Working on it…' });
  draw();
  const outcome = await sendAction(action, index, generation, options).then(
    (text) => ({ tone: 'good', text }) as const,
    (error: Error) => ({ tone: 'bad', text: error.message }) as const,
  );
  lastActionByIndex.set(index, outcome);
  if (outcome.tone === 'good') {
    setTimeout(() => {
      if (lastActionByIndex.get(index) === outcome) lastActionByIndex.delete(index);
    }, SUCCESS_SHOWN_MS);
  }
  await poll();
}

main.addEventListener('click', ({ target }) => {
  if (target instanceof HTMLButtonElement && target.dataset.action) void act({ ...target.dataset });
});
login.addEventListener('submit', (event) => {
  event.preventDefault();
  setToken(String(new FormData(login).get('token')));
  login.reset();
  void poll();
});
for (;;) {
  if (login.hidden) await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
}
