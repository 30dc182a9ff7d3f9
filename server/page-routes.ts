// Serves the user's own pages from the same origin as the data that they query. Like the console, they need no token.
import { readFile, realpath, stat } from 'node:fs/promises';
import { extname, join, relative, sep } from 'node:path';
import { HttpError } from './http-error.ts';
import { Reply, type Request, type Route } from './routes.ts';

const FILE_BYTES_MAX = 16 * 2 ** 20;
const INDEX_PAGE = 'index.html';
/** No other kind of file is served, so that a config or a key that lies there by mistake is not. */
const TYPES: Readonly<Record<string, string>> = {
  '.html': 'text/html; charset=utf-8',
  '.css': 'text/css; charset=utf-8',
  '.js': 'text/javascript; charset=utf-8',
  '.mjs': 'text/javascript; charset=utf-8',
  '.json': 'application/json',
  '.txt': 'text/plain; charset=utf-8',
  '.svg': 'image/svg+xml',
  '.png': 'image/png',
  '.jpg': 'image/jpeg',
  '.jpeg': 'image/jpeg',
  '.gif': 'image/gif',
  '.webp': 'image/webp',
  '.ico': 'image/x-icon',
  '.woff2': 'font/woff2',
};

function notFound(): never {
  const fix = `Check the path. Of server.pages, only files that end in ${Object.keys(TYPES).join(', ')} are served.`;
  throw HttpError.of(404, 'NOT_FOUND', 'there is no such page', fix);
}

/** A page's relative links need the slash at the end of its folder. */
function redirectToFolder({ raw }: Request): Reply {
  return new Reply(308, 'text/plain', '', { location: raw.url!.replace(/\?|$/, '/$&') });
}

async function serve(directory: string, request: Request): Promise<Reply> {
  const { path: asked = '' } = request.params;
  const name = asked === '' || asked.endsWith('/') ? asked + INDEX_PAGE : asked;
  // Symbolic links are resolved first, so that none leads out of the directory or to a hidden file.
  const [root, path] = await Promise.all([realpath(directory), realpath(join(directory, name))]).catch(notFound);
  const segments = [...name.split(/[/\\]/), ...relative(root, path).split(sep)];
  if (!(path + sep).startsWith(join(root, sep)) || segments.some((segment) => segment.startsWith('.'))) notFound();
  const found = await stat(path);
  if (found.isDirectory()) return name === asked ? redirectToFolder(request) : notFound();
  const type = TYPES[extname(path).toLowerCase()];
  if (!type || !found.isFile()) notFound();
  if (found.size > FILE_BYTES_MAX)
    throw HttpError.of(403, 'TOO_LARGE', 'the file is larger than 16 MB', 'Serve it from a web server.');
  return new Reply(200, type, await readFile(path));
}

export function pageRoutes(directory: string | undefined): Route[] {
  const route = {
    method: 'GET',
    summary: 'The files of server.pages',
    needs: 'nothing',
    isUndocumented: true,
  } as const;
  if (directory === undefined) return [];
  return [
    { ...route, path: '/pages', handle: async (request) => redirectToFolder(request) },
    { ...route, path: '/pages/{*path}', handle: (request) => serve(directory, request) },
  ];
}
