// Debezium in a Kafka Connect worker, which is the one way that it writes to Kafka exactly once.

import { join } from 'node:path';
import { writeProperties } from '../../dev/java.ts';
import { freePort } from '../../dev/server-process.ts';
import type { Bench, Project } from '../bench.ts';
import { startJava } from '../java-peer.ts';
import type { Subject } from '../subject.ts';

export class Debezium {
  private constructor(
    readonly subject: Subject,
    private readonly url: string,
    private readonly project: Project,
  ) {}

  static async start(bench: Bench, project: Project): Promise<Debezium> {
    const url = `http://127.0.0.1:${await freePort()}`;
    const stores = ['config', 'offset', 'status'].flatMap((kind) => [
      [`${kind}.storage.topic`, project.topic(`connect-${kind}`)],
      [`${kind}.storage.replication.factor`, 1],
      [`${kind}.storage.partitions`, 1],
    ]);
    const file = writeProperties(join(project.folder, 'connect.properties'), {
      'bootstrap.servers': bench.kafka.address,
      'group.id': project.topic('connect'),
      listeners: url,
      'exactly.once.source.support': 'enabled',
      'plugin.discovery': 'service_load',
      'key.converter': 'AvroRowConverter',
      'value.converter': 'AvroRowConverter',
      'producer.batch.size': 2 ** 18,
      'producer.linger.ms': 50,
      'producer.send.buffer.bytes': -1,
      ...Object.fromEntries(stores),
    });
    const main = 'org.apache.kafka.connect.cli.ConnectDistributed';
    const subject = startJava('debezium/AvroRowConverter.java', main, [file]);
    const isUp = (): Promise<boolean> =>
      fetch(`${url}/health`).then(
        ({ ok }) => ok,
        () => false,
      );
    await subject.until(isUp, 250);
    return new Debezium(subject, url, project);
  }

  topicOf(name: string): string {
    return this.project.topic(`${name}.public.profiles`);
  }

  /** `name` is also that of its slot. */
  async capture(name: string, databaseUrl: string, snapshot: 'initial_only' | 'no_data'): Promise<void> {
    const { hostname, port, username, pathname } = new URL(databaseUrl);
    await this.ask('PUT', `${name}/config`, {
      'connector.class': 'io.debezium.connector.postgresql.PostgresConnector',
      'database.hostname': hostname,
      'database.port': port,
      'database.user': username,
      'database.dbname': pathname.slice(1),
      'plugin.name': 'pgoutput',
      'slot.name': name,
      'publication.name': name,
      'publication.autocreate.mode': 'filtered',
      'table.include.list': 'public.profiles',
      'message.prefix.exclude.list': '.*',
      'topic.prefix': this.project.topic(name),
      'snapshot.mode': snapshot,
      'snapshot.fetch.size': 20_000,
      'max.batch.size': 16_384,
      'max.queue.size': 65_536,
      'poll.interval.ms': 50,
      'extended.headers.enabled': false,
      'exactly.once.support': 'required',
      'transaction.boundary': 'interval',
      'transaction.boundary.interval.ms': 500,
    });
  }

  async remove(name: string): Promise<void> {
    await this.ask('DELETE', name);
  }

  private async ask(method: string, path: string, settings?: object): Promise<void> {
    const body = settings && JSON.stringify(settings, (key, value) => (key === '' ? value : String(value)));
    const headers = { 'content-type': 'application/json' };
    const response = await fetch(`${this.url}/connectors/${path}`, { method, headers, body });
    if (!response.ok) throw new Error(`Kafka Connect refused: ${await response.text()}`);
  }
}
