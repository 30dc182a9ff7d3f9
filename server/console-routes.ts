// The console's page, and the route that it polls. The page holds no data, so it needs no token.
import { readFile } from 'node:fs/promises';
import { packageFile } from '../base/package-file.ts';
import { OverviewReader } from '../ops/overview.ts';
import type { Services } from '../ops/services.ts';
import { HttpError } from './http-error.ts';
import type { Route } from './routes.ts';

export function consoleRoutes(services: Services): Route[] {
  const overviewer = new OverviewReader(services);
  const fileRoute = (path: string, type: string, source: (name: string) => string): Route => ({
    method: 'GET',
    path,
    summary: 'The console',
    needs: 'nothing',
    isUndocumented: path !== '/',
    response: `${type}; charset=utf-8`,
    handle: ({ params: { name = '' } }) =>
      readFile(packageFile(source(name.replace(/[^a-z-]/g, '_'))), 'utf8').catch(() => {
        throw HttpError.of(404, 'NOT_FOUND', 'there is no such file', 'Check the path.');
      }),
  });
  return [
    fileRoute('/', 'text/html', () => 'server/console/index.html'),
    fileRoute('/console/console.css', 'text/css', () => 'server/console/console.css'),
    fileRoute('/console/:name.js', 'text/javascript', (name) => `dist/server/console/${name}.js`),
    {
      method: 'GET',
      path: '/console/overview',
      summary: 'All that the console shows',
      needs: 'operate',
      isUndocumented: true,
      handle: () => overviewer.read(),
    },
  ];
}
