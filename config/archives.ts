// An archive's entry.
import { resolve } from 'node:path';
import { z } from 'zod';
import type { ChangesConfig, Config, JoinConfig, StreamConfig } from './config.ts';
import type { Place } from './place.ts';
import { duration, flag, matching, scalar, section } from './values.ts';

const word = (what: string) => matching(what, /^[!-~]+$/, 'Use ASCII, with no spaces.');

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
    accessKeyId: word('a key').optional(),
    secretAccessKey: word('a key').optional(),
  }).optional(),
});

type Entry = z.output<typeof archiveSection>;

export interface Bucket {
  readonly name: string;
  /** Empty, or with a slash at its end. */
  readonly prefix: string;
  readonly region?: string;
  readonly endpoint?: string;
  /** Without them, the AWS SDK looks where it usually does. */
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string };
}

export interface ArchiveConfig {
  readonly kind: 'archive';
  readonly name: string;
  readonly place: Place;
  readonly from: StreamConfig | ChangesConfig | JoinConfig;
  /** A folder's full path, or `s3://BUCKET/PREFIX`. */
  readonly to: string;
  readonly bucket?: Bucket;
  readonly everyMs: number;
  /** Whether its readers go on past what it lacks. */
  readonly allowGaps: boolean;
}

const S3_ADDRESS = /^s3:\/\/([a-z\d][\w.-]{1,254})((?:\/[^/\p{Cc}]+)*)\/?$/iu;

function destinationOf({ to, s3 }: Entry, place: Place): Pick<ArchiveConfig, 'to' | 'bucket'> {
  if (!/^[a-z][a-z\d]+:\//i.test(to)) {
    if (s3) throw place.at('s3').error('this is for a bucket, and `to` is a folder', 'Write to: s3://BUCKET/PREFIX.');
    if (to.startsWith('~')) throw place.at('to').error('"~" is not expanded here', 'Give the full path.');
    return { to: resolve(place.file.directory, to) };
  }
  const [, name, path = ''] = S3_ADDRESS.exec(to) ?? [];
  if (name === undefined || /\/\.\.?(\/|$)/.test(path)) {
    const fix = 'Write a path, or s3://BUCKET/PREFIX. The address of a server goes in s3.endpoint.';
    throw place.at('to').error('this is neither a folder nor a bucket', fix);
  }
  const { region, endpoint, accessKeyId, secretAccessKey } = s3 ?? {};
  const credentials = accessKeyId && secretAccessKey ? { accessKeyId, secretAccessKey } : undefined;
  if (!credentials && (accessKeyId || secretAccessKey))
    throw place.at('s3').error('accessKeyId and secretAccessKey go together', 'Give both, or neither.');
  return { to: `s3://${name}${path}`, bucket: { name, prefix: `${path}/`.slice(1), region, endpoint, credentials } };
}

export function addArchive(config: Config, name: string, entry: Entry, place: Place): void {
  const from = config.sources.get(entry.from, place.at('from'));
  if (from.kind === 'table' || (from.kind === 'join' && from.asTable)) {
    const fix = "Name a stream, a join of a stream, or a captured table's `changes`.";
    throw place.at('from').error(`${from.name} is a table, and an archive holds events`, fix);
  }
  const destination = destinationOf(entry, place);
  const twin = config.archives
    .usable()
    .find(({ to, bucket }) => to === destination.to && bucket?.endpoint === destination.bucket?.endpoint);
  if (twin) throw place.at('to').error(`archive ${twin.name} is kept there too`, 'Give each a place of its own.');
  const { every: everyMs, allowGaps } = entry;
  config.archives.add({ kind: 'archive', name, place, from, ...destination, everyMs, allowGaps });
}
