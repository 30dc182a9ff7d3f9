import { fillUsers, newProject } from '../support/project.ts';
import { tune } from '../support/tuning.ts';

export const QUICK_RETRIES = { failedRetryMsMax: 400, recoveredAfterMs: 500 };
export const PEOPLE = { indexes: { people: { from: 'users', fields: { name: 'text' } } } };

export const stateOf = async (project, name) => (await project.status(name)).state;

function post(url, body) {
  return fetch(url, { method: 'POST', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
}

export const postEvent = (url, n) => post(`${url}/v1/streams/events`, { n, at: Date.now(), userId: 1 });

export async function namesFound(url) {
  const answer = await (await post(`${url}/v1/query`, { sql: 'SELECT name FROM people' })).json();
  return answer.rows?.map(({ name }) => name).sort() ?? answer;
}

export async function caughtUpProject() {
  tune(QUICK_RETRIES);
  const project = await newProject('embedded', PEOPLE);
  await fillUsers(project, 1, 2);
  await project.catchUp();
  return project;
}
