import type { Overview } from '../../ops/overview.ts';
import { ask, type Step, send } from './actions.ts';
import { call, Failure, hasToken, setToken } from './api.ts';
import { diagram } from './diagram.ts';
import { badge, el, patch } from './dom.ts';
import { allConcerns, toneOf } from './health.ts';
import { indexCard, type Scene } from './index-card.ts';
import { auditsCard, concernList, deadLettersCard, partsCard } from './panels.ts';
import { Rates } from './rates.ts';

const LOOK_EVERY_MS = 1500;
const LOOK_TIMEOUT_MS = 15_000;
const SUCCESS_SHOWN_MS = 8000;

const byId = <Kind extends HTMLElement>(id: string): Kind => document.getElementById(id) as Kind;
const [header, main, login] = [byId('header'), byId('main'), byId<HTMLFormElement>('login')];
const rates = new Rates();
const steps = new Map<string, NonNullable<ReturnType<Scene['steps']['get']>>>();
let overview: Overview | undefined;
/** Why the last look failed. What is shown is then out of date. */
let trouble: string | undefined;

function draw(): void {
  const concerns = overview ? allConcerns(overview) : [];
  const verdict = trouble ? 'Out of date' : concerns.length > 0 ? `${concerns.length} to look at` : 'All is well';
  const place =
    overview && el('span', { class: 'quiet' }, [overview.namespace, `${overview.log} log`].filter(Boolean).join(' · '));
  const summary = login.hidden && badge(trouble ? 'bad' : toneOf(concerns), verdict);
  patch(header, el('header', { id: 'header' }, el('h1', {}, 'Evert'), place, summary));
  document.title = login.hidden ? `${verdict} · Evert` : 'Evert';
  const listed = concernList(trouble ? [{ tone: 'bad', subject: 'No answer.', text: trouble }] : concerns);
  const scene = { nowMs: overview?.atMs ?? 0, rates, steps };
  const cards = overview && [
    el(
      'section',
      { class: 'card', 'aria-label': 'Pipeline' },
      el('h2', {}, 'Pipeline'),
      diagram(overview.nodes, rates),
    ),
    ...overview.nodes.filter(({ kind }) => kind === 'index').map((node) => indexCard(node, scene)),
    partsCard(overview),
    el('div', { class: 'pair' }, deadLettersCard(overview), auditsCard(overview)),
  ];
  patch(main, el('main', { id: 'main', class: trouble && 'stale', hidden: !login.hidden }, listed, cards));
}

async function look(): Promise<void> {
  try {
    overview = await call<Overview>('console/overview', undefined, AbortSignal.timeout(LOOK_TIMEOUT_MS));
    rates.take(overview);
    [trouble, login.hidden] = [undefined, true];
  } catch (error) {
    trouble = (error as Error).message;
    login.hidden = !(error instanceof Failure && (error.status === 401 || error.status === 403));
    byId('login-problem').textContent = hasToken() ? trouble : '';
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
  await look();
}

main.addEventListener('click', ({ target }) => {
  if (target instanceof HTMLButtonElement && target.dataset.action) void act({ ...target.dataset });
});
login.addEventListener('submit', (event) => {
  event.preventDefault();
  setToken(String(new FormData(login).get('token')));
  login.reset();
  void look();
});
for (;;) {
  if (login.hidden) await look();
  await new Promise((resolve) => setTimeout(resolve, LOOK_EVERY_MS));
}
