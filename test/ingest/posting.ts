import { NO_DATABASE, newProject } from '../support/project.ts';

export const event = (n, more = {}) => ({ n, at: '2026-01-31T09:30:00Z', page: `page ${n % 7}`, ...more });
export const lines = (events) => events.map((one) => `${JSON.stringify(one)}\n`).join('');
export const numbersIn = async (project) =>
  (await project.read('events')).map(({ value }) => value.n).sort((a, b) => a - b);
export const streamsOnly = (kind) => newProject(kind, { connectors: undefined, joins: undefined }, NO_DATABASE);

export async function post(url, body, headers = {}, stream = 'events') {
  const options = { method: 'POST', body, headers: { 'content-type': 'application/json', ...headers }, duplex: 'half' };
  const response = await fetch(`${url}/v1/streams/${stream}`, options);
  return { status: response.status, ...(await response.json()) };
}
