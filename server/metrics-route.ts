import { METRICS, type Reading } from '../base/metrics.ts';
import type { Route } from './routes.ts';

/** The parts keep their own counts, so each scrape fills a registry of its own. */
export function metricsRoute(read: () => Promise<readonly Reading[]>): Route {
  const handle = async (): Promise<string> => {
    const { Counter, Gauge, Registry } = await import('prom-client');
    const registry = new Registry();
    const readings = await read();
    for (const [name, help] of Object.entries(METRICS)) {
      const own = readings.filter((reading) => reading.name === name);
      const options = {
        name,
        help,
        labelNames: Object.keys(own[0]?.labels ?? {}),
        registers: own.length > 0 ? [registry] : [],
      };
      const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
      for (const { labels, value } of own) metric.inc(labels, value);
    }
    return registry.metrics();
  };
  return {
    method: 'GET',
    path: '/metrics',
    summary: 'The metrics of this process, and the problems of the deployment',
    needs: 'token',
    response: 'text/plain; version=0.0.4; charset=utf-8',
    handle,
  };
}
