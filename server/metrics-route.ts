import { Counter, Gauge, Registry } from 'prom-client';
import { METRICS, type Metrics } from '../base/metrics.ts';
import { type Route, TextReply } from './http.ts';

/** The parts keep their own counts, so each scrape fills a registry of its own. */
export function metricsRoute(metrics: Metrics): Route {
  const handle = async (): Promise<TextReply> => {
    const [registry, readings] = [new Registry(), metrics.read()];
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
    return new TextReply(registry.contentType, await registry.metrics());
  };
  return { method: 'GET', path: /^\/metrics$/, handle };
}
