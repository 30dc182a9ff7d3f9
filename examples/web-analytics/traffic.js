// Posts generated page views, as a site's servers would: half an hour's at first, and then a few each second.
import { setTimeout as sleep } from 'node:timers/promises';

const [server = 'http://127.0.0.1:7400'] = process.argv.slice(2);
const PAGES = [
  '/',
  '/pricing',
  '/docs',
  '/docs/install',
  '/blog',
  '/blog/inside-out',
  '/docs/joins',
  '/about',
  '/jobs',
];
const REFERRERS = [null, 'search.example', 'news.example', 'forum.example', 'mail.example', 'blog.example'];
const NETWORKS = ['192.0.2', '198.51.100', '203.0.113'];

/** The first are the most likely. */
const pick = (choices) => choices[Math.floor(Math.random() ** 2 * choices.length)];

function viewsOfSecond(nowMs) {
  const rate = 4 + 2 * Math.sin(nowMs / 170_000) + Math.sin(nowMs / 41_000);
  return Array.from({ length: Math.round(2 * rate * Math.random()) }, () => {
    const visitor = Math.floor(nowMs / 2000 + 120 * Math.random());
    const ip = `${NETWORKS[visitor % 3]}.${(visitor * 31) % (visitor % 3 === 2 ? 140 : 256)}`;
    return { sessionId: visitor.toString(36), page: pick(PAGES), referrer: pick(REFERRERS), ip };
  });
}

async function post(views) {
  const request = { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(views) };
  const reply = await fetch(`${server}/v1/streams/page-views`, request);
  if (!reply.ok) throw new Error(await reply.text());
}

const past = Array.from({ length: 1800 }, (_, second) => Date.now() - 1000 * (1800 - second));
await post(past.flatMap((time) => viewsOfSecond(time).map((view) => ({ ...view, time }))));
for (; ; await sleep(1000)) await post(viewsOfSecond(Date.now()));
