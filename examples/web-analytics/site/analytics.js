import { connect } from '/v1/client.js';

const $ = (id) => document.getElementById(id);
const show = (id, value) => $(id).replaceChildren(value.toLocaleString('en-US'));
const UNIT_MS = { minute: 60_000, hour: 3_600_000, day: 86_400_000 };
const regions = new Intl.DisplayNames('en', { type: 'region' });
const LABELS = {
  page: (page) => page,
  referrer: (site) => site ?? '(direct)',
  country: (code) => (/^[A-Z]{2}$/.test(code) ? regions.of(code) : '(unknown)'),
};
const evert = connect({
  onStatus: (isConnected) => show('state', isConnected ? 'live' : 'reconnecting'),
  onError: (error) => show('state', error.message),
});

function drawList(field, rows) {
  $(field).replaceChildren();
  for (const { label, views } of rows) {
    const row = $(field).insertRow();
    row.style.setProperty('--part', `${(100 * views) / rows[0].views}%`);
    row.insertCell().append(LABELS[field](label));
    row.insertCell().append(views.toLocaleString('en-US'));
  }
}

/** The buckets are of UTC. One with no views has no row. */
function drawChart(rows, count, unit) {
  const views = new Map(rows.map((row) => [Date.parse(row.start), row.views]));
  const last = Math.max(Date.now() - (Date.now() % UNIT_MS[unit]), ...views.keys());
  const starts = Array.from({ length: count }, (_, at) => last - (count - 1 - at) * UNIT_MS[unit]);
  const peak = Math.max(0, ...starts.map((start) => views.get(start) ?? 0));
  const style = unit === 'day' ? { dateStyle: 'medium', timeZone: 'UTC' } : { timeStyle: 'short' };
  const label = new Intl.DateTimeFormat('en-US', style).format;
  $('chart').replaceChildren();
  for (const start of starts) {
    const column = $('chart').appendChild(document.createElement('div'));
    column.title = `${label(start)}: ${views.get(start) ?? 0}`;
    column.style.height = `${(100 * (views.get(start) ?? 0)) / (peak || 1)}%`;
  }
  show('peak', `at most ${peak.toLocaleString('en-US')} in one ${unit}`);
  Object.assign($('axis').dataset, { from: label(starts[0]), to: label(last) });
}

let stops = [];
$('range').onchange = () => {
  const [count, unit] = $('range').value.split(' ');
  const watch = (select, rest, draw) =>
    evert.subscribe(`SELECT ${select} FROM views WHERE time > now() - $1::interval ${rest}`, [$('range').value], draw);
  for (const stop of stops) stop();
  stops = [
    watch('count(*) AS views, count(DISTINCT sessionId) AS sessions', '', ([totals]) => {
      for (const [id, value] of Object.entries(totals)) show(id, value);
    }),
    watch(`date_trunc('${unit}', time) AS start, count(*) AS views`, 'GROUP BY 1', (rows) =>
      drawChart(rows, Number(count), unit),
    ),
    ...Object.keys(LABELS).map((field) =>
      watch(`${field} AS label, count(*) AS views`, 'GROUP BY 1 ORDER BY 2 DESC LIMIT 8', (rows) =>
        drawList(field, rows),
      ),
    ),
  ];
};
$('range').onchange();

const ACTIVE = "SELECT count(DISTINCT sessionId) AS active FROM views WHERE time > now() - interval '5 minutes'";
evert.subscribe(ACTIVE, [], ([{ active }]) => show('active', active));
