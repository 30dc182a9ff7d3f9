import type { Overview } from '../../ops/overview.ts';
import { ask, type Step, send } from './actions.ts';
import { call, Failure, hasToken, setToken } from './api.ts';
import { diagram } from './diagram.ts';
import { badge, el, patch } from './dom.ts';
import { allProblems, toneOf } from './health.ts';
import { type CardContext, indexCard } from './index-card.ts';
import { auditsCard, deadLettersCard, partsCard, problemList } from './panels.ts';
import { Rates } from './rates.ts';

const POLL_INTERVAL_MS = 1500;
const POLL_TIMEOUT_MS = 15_000;
const SUCCESS_SHOWN_MS = 8000;

const byId = <Kind extends HTMLElement>(id: string): Kind => document.getElementById(id) as Kind;
const [header, main, login] = [byId('header'), byId('main'), byId<HTMLFormElement>('login')];
const rates = new Rates();
const steps = new Map<string, NonNullable<ReturnType<CardContext['steps']['get']>>>();
let overview: Overview | undefined;
/** Why the last look failed. What is shown is then out of date. */
let pollError: string | undefined;

function draw(): void {
  const problems = overview ? allProblems(overview) : [];
  const verdict = pollError ? 'Out of date' : problems.length > 0 ? `${problems.length} to look at` : 'All is well';
  const place =
    overview && el('span', { class: 'quiet' }, [overview.namespace, `${overview.log} log`].filter(Boolean).join(' · '));
  const summary = login.hidden && badge(pollError ? 'bad' : toneOf(problems), verdict);
  patch(header, el('header', { id: 'header' }, el('h1', {}, 'Evert'), place, summary));
  document.title = login.hidden ? `${verdict} · Evert` : 'Evert';
  const listed = problemList(pollError ? [{ tone: 'bad', subject: 'No answer.', text: pollError }] : problems);
  const context = { nowMs: overview?.atMs ?? 0, rates, steps };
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
    rates.take(overview);
    [pollError, login.hidden] = [undefined, true];
  } catch (error) {
    pollError = (error as Error).message;
    login.hidden = !(error instanceof Failure && (error.status === 401 || error.status === 403));
    byId('login-problem').textContent = hasToken() ? pollError : '';
  }
  draw();
}

async function act({ action, index = '', generation: text }: DOMStringMap): Promise<void> {
  const [step, generation] = [action as Step, text === undefined ? undefined : Number(text)];
  const options = await ask(byId('dialog'), step, index, generation);
  if (!options) return;
  steps.set(index, { tone: 'busy', text: 'Working on it…' });
  draw();
  const outcome = await send(step, index, generation, options).then(
    (said) => ({ tone: 'good', text: said }) as const,
    (error: Error) => ({ tone: 'bad', text: error.message }) as const,
  );
  steps.set(index, outcome);
  if (outcome.tone === 'good') setTimeout(() => steps.get(index) === outcome && steps.delete(index), SUCCESS_SHOWN_MS);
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
