import { expect, test } from 'vitest';
import { freePort } from '../../dev/server-process.ts';
import { OutsideRegistry } from '../../schema/outside-registry.ts';
import { describeRegistry } from './registry-suite.ts';

describeRegistry('embedded');
describeRegistry('REST');

test('a registry that does not answer is worth trying again', async () => {
  const registry = new OutsideRegistry({ url: `http://127.0.0.1:${await freePort()}` });
  await expect(registry.find(1)).rejects.toMatchObject({ code: 'REGISTRY_UNREACHABLE' });
});
