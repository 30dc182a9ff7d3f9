const TOKEN_KEY = 'evert-token';

export class Failure extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** It is kept for this tab alone, and is no cookie, so the browser never sends it by itself. */
export function setToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token.replace(/[^!-~]/g, ''));
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** With a body it is a POST. */
export async function call<Result>(path: string, body?: object, signal?: AbortSignal): Promise<Result> {
  const headers = {
    'content-type': 'application/json',
    ...(hasToken() && { authorization: `Bearer ${sessionStorage.getItem(TOKEN_KEY)}` }),
  };
  const response = await fetch(path, { method: body ? 'POST' : 'GET', headers, body: JSON.stringify(body), signal });
  const answer = await response.json();
  if (response.ok) return answer;
  throw new Failure(response.status, `${answer.error.message}. ${answer.error.fix}`);
}
