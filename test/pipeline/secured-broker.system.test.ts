import { execFileSync } from 'node:child_process';
import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import kafkajs from 'kafkajs';
import { expect, onTestFinished, test } from 'vitest';
import { java } from '../../dev/java.ts';
import { startBrokers } from '../../dev/kafka.ts';
import { freePort } from '../../dev/server-process.ts';
import { range, scratchFolder } from '../support/basics.ts';
import { stockClient } from '../support/logs.ts';
import { EVENTS, joined, newProject, USER_LOOKUP } from '../support/project.ts';

const { AclOperationTypes, AclPermissionTypes, AclResourceTypes, ResourcePatternTypes } = kafkajs;
const PASSWORD = 'only-for-this-test';
const constantName = (word) =>
  word.replace(/(?<=.)[A-Z]|-(\w)/g, (whole, letter) => `_${letter ?? whole}`).toUpperCase();

/** A condition that holds for every value but one, for which it makes a dead letter. */
const failsAt = (field, value) => `1 / (${field} - ${value}) < 2`;

/** Its plain listener is for the test itself, which may do anything. */
async function startSecuredBroker() {
  const keystore = join(scratchFolder(), 'broker.p12');
  const secured = `127.0.0.1:${await freePort()}`;
  const keytool = (...args) =>
    execFileSync(
      join(dirname(realpathSync(java())), 'keytool'),
      [...args, '-keystore', keystore, '-storepass', PASSWORD],
      { stdio: 'pipe' },
    );
  keytool('-genkeypair', '-keyalg', 'EC', '-dname', 'CN=broker', '-ext', 'san=ip:127.0.0.1');
  const login = (kind, users = '') => `org.apache.kafka.common.security.${kind}LoginModule required ${users};`;
  const [broker] = await startBrokers({
    listener: `SASL_SSL://${secured}`,
    formatArgs: ['--add-scram', `SCRAM-SHA-512=[name=creator,password=${PASSWORD}]`],
    settings: {
      'authorizer.class.name': 'org.apache.kafka.metadata.authorizer.StandardAuthorizer',
      'super.users': 'User:ANONYMOUS',
      'ssl.keystore.location': keystore,
      'ssl.keystore.password': PASSWORD,
      'sasl.enabled.mechanisms': 'PLAIN,SCRAM-SHA-512',
      'listener.name.sasl_ssl.plain.sasl.jaas.config': login('plain.Plain', `user_tenant="${PASSWORD}"`),
      'listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config': login('scram.Scram'),
    },
  });
  onTestFinished(() => broker.stop());
  return {
    secured,
    certificate: keytool('-exportcert', '-rfc').toString(),
    admin: await stockClient('admin', {}, [broker.address]),
  };
}

async function useEveryTopic(project) {
  for (const command of ['status', 'audit', 'index rebuild', 'explain enriched --key 1', 'replay kept --into again'])
    await project.json(...command.split(' '));
  const server = project.spawn(['run', 'people']);
  const posting = {
    method: 'POST',
    headers: { 'content-type': 'text/csv', 'idempotency-key': '1' },
    body: `n,at\n5,${Date.now()}`,
  };
  expect((await fetch(`${await server.url()}/v1/streams/events`, posting)).status).toBe(200);
  await server.kill('SIGTERM');

  await project.sql(`INSERT INTO users VALUES (9, 'B')`);
  await project.produce([7, 8].map((n) => ({ n, userId: 1, at: Date.now() })));
  await project.catchUp();
  for (const name of ['enriched', 'counted'])
    expect(await project.json('dead-letters', 'retry', name)).toEqual({ retried: 1 });
  expect(await project.json('dead-letters', 'discard', 'people')).toEqual({ discarded: 1 });
}

test('over TLS and SASL, the rights that plan lists are enough, and fewer where the topics are made beforehand', {
  timeout: 600_000,
}, async () => {
  const { secured, certificate, admin } = await startSecuredBroker();
  for (const [username, mechanism] of Object.entries({ creator: 'scram-sha-512', tenant: 'plain' })) {
    const kafka = { brokers: secured, tls: { ca: 'ca.pem' }, sasl: { mechanism, username, password: PASSWORD } };
    const project = await newProject('kafka', {
      log: { kafka },
      indexes: { people: { from: 'users', where: failsAt('id', 9), fields: { name: 'text' } } },
      joins: { enriched: { stream: 'events', lookup: USER_LOOKUP, where: failsAt('n', 7) } },
      streams: { ...EVENTS, again: EVENTS.events },
      aggregates: {
        counted: { stream: 'enriched', where: failsAt('n', 8), by: 'userId', window: '1h', select: { n: 'count(*)' } },
      },
      archives: { kept: { from: 'events', to: 'archive' } },
    });
    project.write('ca.pem', certificate);
    await project.sql(`INSERT INTO users VALUES (1, 'A')`);
    expect(await project.cli('run', '--until-caught-up')).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/refused.*ACLs/s),
    });

    const { acls, topics } = await project.json('plan', '--resources');
    const withheld = username === 'tenant' ? ['Create', 'AlterConfigs'] : [];
    const acl = acls.flatMap(({ resource, name, pattern, operations }) =>
      operations
        .filter((operation) => !withheld.includes(operation))
        .map((operation) => ({
          resourceType: AclResourceTypes[constantName(resource)],
          resourceName: name,
          resourcePatternType: ResourcePatternTypes[constantName(pattern)],
          principal: `User:${username}`,
          host: '*',
          operation: AclOperationTypes[constantName(operation)],
          permissionType: AclPermissionTypes.ALLOW,
        })),
    );
    await admin.createAcls({ acl });
    const made = topics.map(({ name, partitions, settings }) => {
      const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value: String(value) }));
      return { topic: name, numPartitions: partitions, configEntries };
    });
    if (withheld.length > 0) await admin.createTopics({ topics: made, waitForLeaders: false });
    await expect.poll(async () => (await project.cli('check')).code).toBe(0);

    await project.catchUp();
    await project.produce(range(5).map((n) => ({ n, userId: 1, at: Date.now() })));
    await project.catchUp();
    expect(await joined(project)).toEqual(range(5).map((n) => ({ n, name: 'A' })));
    if (withheld.length === 0) await useEveryTopic(project);
    const present = (await admin.listTopics()).filter((topic) => topic.startsWith(project.topic('')));
    expect(present.sort()).toEqual(topics.map(({ name }) => name).sort());

    for (const wrong of [{ sasl: { ...kafka.sasl, password: 'wrong-secret' } }, { tls: true }]) {
      project.configure({ log: { kafka: { ...kafka, ...wrong } } });
      const { code, stderr } = await project.cli('status', '--log-format', 'json');
      expect([code, JSON.parse(stderr).message]).toEqual([
        1,
        expect.stringMatching(wrong.tls ? /self-signed/ : /authentication failed/i),
      ]);
      expect(stderr).not.toContain('wrong-secret');
    }
  }
});
