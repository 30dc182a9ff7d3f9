import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FolderStore } from '../../archive/folder-store.ts';
import { scratchFolder } from '../support/basics.ts';

test("a folder's full disk is an outage of the archive, and a loop of links is refused", async () => {
  const folder = scratchFolder();
  symlinkSync('/dev/full', join(folder, 'full'));
  symlinkSync('loop', join(folder, 'loop'));
  const put = (key) => new FolderStore(folder).put(key, Buffer.from('x'));
  await expect(put('full')).rejects.toMatchObject({
    code: 'ARCHIVE_UNREACHABLE',
    message: expect.stringContaining('ENOSPC'),
  });
  await expect(put('loop')).rejects.toMatchObject({ code: 'ARCHIVE_REFUSED' });
});
