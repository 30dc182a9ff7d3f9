// Draws the list of problems, and the cards of parts, dead letters and audits.
import type { StageCounts } from '../../coordination/cuts.ts';
import type { Node, Overview } from '../../ops/overview.ts';
import { badge, el, table } from './dom.ts';
import { ago, bytes, count, duration } from './format.ts';
import { type Problem, problemsOf, toneOf } from './health.ts';

function card(title: string, content: Element): Element {
  return el('section', { class: 'card', 'aria-label': title }, el('h2', {}, title), content);
}

export function problemList(problems: readonly Problem[]): Element {
  const items = problems.map(({ tone, subject, text }) =>
    el('li', { class: tone }, el('strong', {}, subject), ` ${text}`),
  );
  return el('ul', { class: 'problems' }, items);
}

function countsText({ kind }: Node, { joined, misses, marked, deadLetters, late }: StageCounts): string {
  const missed = Object.values(misses).reduce((sum, some) => sum + some, 0);
  const taken = kind === 'join' ? `${count(joined)} joined, ${count(missed)} misses` : `${count(joined)} taken`;
  return `${taken}, ${count(marked)} marked, ${count(deadLetters)} dead letters${late ? `, ${count(late)} of them late` : ''}`;
}

export function partsCard({ nodes, atMs }: Overview): Element {
  const rows = nodes.flatMap((node) => {
    if (!node.status || node.kind === 'index') return [];
    const { state, lag, watermark, slot, snapshots = [], counts, archived, note } = node.status;
    const details = [
      note,
      slot && `slot ${slot.name} holds ${bytes(slot.retainedBytes)}`,
      ...snapshots.map(({ topic, rows }) => `snapshot of ${topic}: ${count(rows)} rows`),
      archived && `${count(archived.events)} events in ${count(archived.files)} files`,
      counts && countsText(node, counts),
    ];
    const age = watermark && duration((atMs - Date.parse(watermark)) / 1000);
    return [
      [
        `${node.kind} ${node.name}`,
        badge(toneOf(problemsOf(node)), state),
        lag !== undefined && count(lag),
        age,
        details.filter(Boolean).join('; '),
      ],
    ];
  });
  return card('Parts', table(['Part', 'State', 'Lag#', 'Behind Postgres#', 'Details'], rows));
}

export function deadLettersCard({ nodes, atMs }: Overview): Element {
  const rows = nodes.flatMap(({ name, deadLetters = [] }) =>
    deadLetters.map(({ time, position, reason }) => [name, ago(time, atMs), [reason, el('small', {}, position)]]),
  );
  return card(
    'Dead letters',
    rows.length > 0 ? table(['Part', 'When', 'Reason'], rows) : el('p', { class: 'muted' }, 'None are waiting.'),
  );
}

export function auditsCard({ audits, atMs }: Overview): Element {
  const rows = audits.map(({ layer, name, status, rows, differing, at }) => [
    `${layer} ${name}`,
    badge(status === 'different' ? 'bad' : 'good', differing > 0 ? `${count(differing)} ${status}` : status),
    count(rows),
    ago(at, atMs),
  ]);
  const none = el(
    'p',
    { class: 'muted' },
    'None has been run. Run ',
    el('code', {}, 'evert audit'),
    ', or set ',
    el('code', {}, 'audit.every'),
    '.',
  );
  return card('Audits', rows.length > 0 ? table(['Layer', 'Result', 'Rows#', 'When'], rows) : none);
}
