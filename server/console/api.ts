// Calls the server's routes, with the token that the user has signed in with.
const TOKEN_KEY = 'evert-token';

export class Failure extends Error {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The token is kept for this tab alone. It is not a cookie, so the browser never sends it by itself. */
export function setToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token.replace(/[^!-~]/g, ''));
}

export function hasToken(): boolean {
  return sessionStorage.getItem(TOKEN_KEY) !== null;
}

/** Sends a POST if there is a body, and a GET otherwise. */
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
