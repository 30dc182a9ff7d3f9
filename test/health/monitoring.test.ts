import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { METRICS, Metrics } from '../../base/metrics.ts';
import { packageFile } from '../../base/package-file.ts';
import { promtoolProgram } from '../../dev/promtool.ts';
import { scratchFolder } from '../support/basics.ts';

const read = (path) => readFileSync(packageFile(path), 'utf8');
const promtool = (...args) => execFileSync(promtoolProgram(), args, { encoding: 'utf8' });
const { rules } = parse(read('deploy/alerts.yaml')).groups[0];
const queries = JSON.parse(read('deploy/dashboard.json')).panels.flatMap(({ targets }) => targets);

/** The labels that the manual's tables give each metric. */
function documentedLabels(metric) {
  const row = new RegExp(`^\\| \`${metric}\` +\\|([^|]*)\\|`, 'm').exec(read('docs/operations.md'));
  expect(row, metric).not.toBeNull();
  return [...(row[1].match(/\w+/g) ?? []), 'job', ...(metric.startsWith('evert_join_') ? ['join'] : [])];
}

test('promtool accepts the alert rules, and each fires when it should', () => {
  expect(promtool('check', 'rules', packageFile('deploy/alerts.yaml'))).toContain(`SUCCESS: ${rules.length} rules`);
  expect(promtool('test', 'rules', packageFile('test/health/alert-cases.yaml'))).toContain('SUCCESS');
  for (const { alert } of rules) expect(read('test/health/alert-cases.yaml')).toContain(`alertname: ${alert}\n`);
});

test("the dashboard's queries are PromQL", () => {
  const path = join(scratchFolder(), 'queries.yaml');
  const records = queries.map(({ expr }, n) => ({
    record: `query:${n}`,
    expr: expr.replaceAll('$__rate_interval', '1m'),
  }));
  writeFileSync(path, JSON.stringify({ groups: [{ name: 'dashboard', rules: records }] }));
  expect(promtool('check', 'rules', path)).toContain(`SUCCESS: ${queries.length} rules`);
});

test('the dashboard and the rules use only metrics, labels and codes that exist', () => {
  for (const { expr, legendFormat = '' } of [...queries, ...rules.filter(({ expr }) => !expr.startsWith('up{'))]) {
    const metrics = expr.match(/evert_\w+/g);
    expect(Object.keys(METRICS)).toEqual(expect.arrayContaining(metrics));
    const labels = `${expr} ${legendFormat}`.match(/(?<=by \([^)]*)\w+|\w+(?=[=!][~"])|\w+(?=}})/g) ?? [];
    for (const metric of metrics) expect(documentedLabels(metric)).toEqual(expect.arrayContaining(labels));
    for (const code of expr.match(/[A-Z_]{5,}/g) ?? []) expect(read('base/problem.ts')).toContain(`'${code}'`);
  }
});

test('a part that has failed keeps its metrics until it runs again', async () => {
  const metrics = new Metrics();
  const readings = (events) => () => [
    { name: 'evert_join_events_total', labels: { join: 'a', worker: events }, value: events },
    { name: 'evert_join_ready', labels: { join: 'a', worker: events }, value: 1 },
  ];
  const values = () => metrics.read().map(({ value }) => value);
  await expect(metrics.during(readings(7), () => Promise.reject(new Error('failed')))).rejects.toThrow('failed');
  expect(values()).toEqual([7, 0]);
  await metrics.during(readings(2), async () => expect(values()).toEqual([2, 1]));
});
