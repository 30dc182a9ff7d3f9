import { describe, expect, onTestFinished, test } from 'vitest';
import { Names } from '../../coordination/names.ts';
import { BuiltInRegistry } from '../../schema/built-in-registry.ts';
import { OutsideRegistry } from '../../schema/outside-registry.ts';
import { Schema } from '../../schema/schema.ts';
import { listen } from '../../server/http.ts';
import { registryRoutes } from '../../server/registry-routes.ts';
import { range, silent, unique } from '../support/basics.ts';
import { openTestLog } from '../support/logs.ts';

const withFields = (...fields) => new Schema(JSON.stringify({ type: 'record', name: 'R', fields }));
const A = { name: 'a', type: 'int' };

export async function servedRegistry() {
  const routes = registryRoutes(new BuiltInRegistry(await openTestLog('embedded'), new Names(undefined)));
  const { url, close } = await listen({ address: { host: '127.0.0.1', port: 0 }, tokens: [] }, routes, silent);
  onTestFinished(close);
  return url;
}

/** The built-in registry must pass these tests on each kind of log, and through its REST routes. */
export function describeRegistry(kind) {
  describe(`a registry on ${kind}`, () => {
    async function clients() {
      const names = new Names(unique('test'));
      const place = kind === 'REST' ? await servedRegistry() : await openTestLog(kind);
      return () => (kind === 'REST' ? new OutsideRegistry({ url: place }) : new BuiltInRegistry(place, names));
    }

    test('gives racing writers one id for each schema', async () => {
      const client = await clients();
      const schemas = range(8).map((n) => withFields({ name: `f${n % 4}`, type: 'int' }));
      const ids = await Promise.all(schemas.map((schema, n) => client().register(`s${n % 4}`, schema)));
      expect(ids.slice(4)).toEqual(ids.slice(0, 4));
      expect(await Promise.all(ids.map(async (id) => (await client().find(id)).text))).toEqual(
        schemas.map(({ text }) => text),
      );
      expect(await client().find(99)).toBeUndefined();
    });

    test('takes a version that can read the last, and refuses another', async () => {
      const registry = (await clients())();
      await registry.assertFits('s', withFields(A));
      const first = await registry.register('s', withFields(A));
      const misfit = withFields(A, { name: 'b', type: 'int' });
      await expect(registry.assertFits('s', misfit)).rejects.toMatchObject({ code: 'REGISTRY_REFUSED' });
      await expect(registry.register('s', misfit)).rejects.toMatchObject({ code: 'REGISTRY_REFUSED' });
      expect(await registry.register('s', withFields(A, { name: 'b', type: 'int', default: 0 }))).not.toBe(first);
    });
  });
}
