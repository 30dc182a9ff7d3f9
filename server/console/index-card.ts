// Draws the card of one index: its generations, their buttons, and the index's history.
import type { Verification } from '../../indexers/generations/verification.ts';
import type { Node } from '../../ops/overview.ts';
import type { GenerationStatus } from '../../pipeline/index-listing.ts';
import type { Action } from './actions.ts';
import { badge, el, table } from './dom.ts';
import { ago, compact, count, duration } from './format.ts';
import type { Rates } from './rates.ts';

/** Says how the last action on an index went, or that it is still running. */
export interface ActionStatus {
  readonly tone: 'busy' | 'good' | 'bad';
  readonly text: string;
}

export interface CardContext {
  readonly nowMs: number;
  readonly rates: Rates;
  readonly lastActionByIndex: ReadonlyMap<string, ActionStatus>;
}

const HISTORY_LINES_SHOWN = 30;
const STATE_TONES = { live: 'good', building: 'busy', standby: 'muted' } as const;

function stateCell({ state, build, problem }: GenerationStatus): Element[] {
  if (problem) return [badge('bad', `${state}, not following`)];
  if (!build) return [badge(STATE_TONES[state], state)];
  const { done, total, perSecond } = build;
  const left = perSecond > 0 ? `, ${duration((total - done) / perSecond)} left` : '';
  return [
    badge('busy', `building ${Math.floor((100 * done) / Math.max(1, total))}%`),
    el('progress', { max: Math.max(1, total), value: done }),
    el('small', {}, `${compact(perSecond)}/s${left}`),
  ];
}

function trafficCell({ id }: Node, { generation, percent }: GenerationStatus, rates: Rates): Element[] {
  const [ok = 0, error = 0, seconds = 0] = ['ok', 'error', 'seconds'].map((name) =>
    rates.perSecond(`${id} ${generation} ${name}`),
  );
  const measured = ok + error > 0 ? `${compact(ok + error)}/s, ${compact((1000 * seconds) / (ok + error))} ms` : '';
  return [
    el('strong', {}, `${percent}%`),
    el('progress', { class: 'share', max: 100, value: percent }),
    el('small', {}, measured, error > 0 && el('span', { class: 'bad' }, `, ${compact(error)} errors/s`)),
  ];
}

function findings({ problem, documents, queries }: Verification): Element {
  const lines = [
    problem,
    documents &&
      `${count(documents.count)} documents (digest ${documents.digest}); the log has ${count(documents.expectedCount)} (${documents.expectedDigest}); ${count(documents.changedSince)} more changed meanwhile`,
    ...(documents?.differences ?? []).map(({ key, kind }) => `document ${JSON.stringify(key)} is ${kind}`),
    ...(documents?.rejects ?? [])
      .slice(-5)
      .map(
        ({ id, offset, reason }) => `rejected ${id === undefined ? `offset ${offset}` : JSON.stringify(id)}: ${reason}`,
      ),
    queries?.sampled === 0 && 'no recent query to try',
    queries?.sampled &&
      `${queries.sampled} recent queries: ${queries.own.errors} errors, top hits overlap by ${Math.round(100 * queries.overlap)}%, median ${queries.own.medianMs} ms against ${queries.live.medianMs} ms`,
  ];
  return el(
    'ul',
    {},
    lines.flatMap((line) => (line ? el('li', {}, line) : [])),
  );
}

function verifiedCell({ verification, verifying }: GenerationStatus, nowMs: number): Element {
  if (verifying) return badge('busy', 'verifying');
  if (!verification) return el('small', {}, 'not yet');
  const verdict = verification.ok ? badge('good', 'passed') : badge('bad', 'failed');
  return el('details', {}, el('summary', {}, verdict, ' ', ago(verification.at, nowMs)), findings(verification));
}

export function indexCard(node: Node, { nowMs, rates, lastActionByIndex }: CardContext): Element {
  const { name, status, history = [] } = node;
  const generations = status?.generations ?? [];
  const lastAction = lastActionByIndex.get(name);
  const button = (action: Action, label: string, generation?: number, isPrimary = false): Element =>
    el(
      'button',
      {
        type: 'button',
        class: isPrimary && 'primary',
        disabled: lastAction?.tone === 'busy',
        'data-action': action,
        'data-index': name,
        'data-generation': generation,
      },
      label,
    );
  const actions = ({ generation, state, percent, fallback }: GenerationStatus): Element =>
    el(
      'div',
      { class: 'actions' },
      state !== 'building' && button('verify', 'Verify', generation),
      state === 'standby' && [
        button('share', 'Share…', generation),
        button('cutover', 'Cut over…', generation, !fallback),
      ],
      state !== 'live' && percent === 0 && button('drop', 'Drop…', generation),
    );
  const rows = generations.map((one) => [
    [
      el('strong', {}, String(one.generation)),
      el(
        'small',
        { title: Object.keys(one.fields).join(', ') },
        `${one.backend}, ${Object.keys(one.fields).length} fields`,
      ),
    ],
    stateCell(one),
    trafficCell(node, one, rates),
    [count(one.documents), one.rejected > 0 && el('small', { class: 'warn' }, `${count(one.rejected)} rejected`)],
    count(one.lag),
    verifiedCell(one, nowMs),
    actions(one),
  ]);
  const fallback = generations.find((one) => one.fallback && one.percent < 100);
  const lines = history
    .slice(-HISTORY_LINES_SHOWN)
    .reverse()
    .map(({ at, by, action, generation, detail }) => [ago(at, nowMs), by, action, String(generation), detail]);
  return el(
    'section',
    { class: 'card index-card', 'aria-label': `index ${name}` },
    el(
      'div',
      { class: 'title' },
      el('h2', {}, el('span', {}, 'Index '), name),
      el(
        'div',
        { class: 'actions' },
        fallback && button('rollback', `Roll back to ${fallback.generation}…`, fallback.generation),
        button('rebuild', 'Rebuild…'),
      ),
    ),
    el('p', { class: `last-action ${lastAction?.tone ?? ''}`, role: 'status' }, lastAction?.text),
    table(['Generation', 'State', 'Traffic', 'Documents#', 'Lag#', 'Verified', ''], rows),
    el(
      'details',
      { class: 'history' },
      el('summary', {}, 'History'),
      table(['When', 'Who', 'What', 'Generation#', 'Detail'], lines),
    ),
  );
}
