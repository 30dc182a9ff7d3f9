// The keys of an archive's entry in the config file.

import { z } from 'zod';
import { duration, flag, matching, scalar, section } from '../values.ts';
import { printableKey } from './common.ts';

export const archiveSection = section({
  from: z.string().min(1),
  to: z.string().min(1),
  every: duration('100ms', '1d').prefault('5m'),
  allowGaps: flag.default(false),
  s3: section({
    region: matching('a region', /^[a-z\d-]+$/i, 'Write it as AWS does, such as eu-west-1.').optional(),
    endpoint: scalar('an HTTP address with no password in it', 'Write https://HOST:PORT.', (url) =>
      /^https?:\/\/[^@]+$/i.test(url) && URL.canParse(url) ? url : undefined,
    ).optional(),
    accessKeyId: printableKey.optional(),
    secretAccessKey: printableKey.optional(),
  }).optional(),
});
