// A ready-made step. It uses nothing that users' steps could not.
import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { resolve } from 'node:path';
import { type CountryResponse, Reader } from 'mmdb-lib';
import { z } from 'zod';
import { enrich, type Step } from './step.ts';

export interface CountryOptions {
  /** A database in MaxMind's format. */
  readonly file: string;
  /** The field that holds the address. `ip` by default. */
  readonly field?: string;
  /** The field for the country's two letters. `country` by default. */
  readonly into?: string;
}

const OPTIONS = z.strictObject({
  file: z.string(),
  field: z.string().default('ip'),
  into: z.string().default('country'),
});

/** Some vendors' files have the country's code as a top-level field. */
type Entry = CountryResponse & { readonly country_code?: string };

function openDatabase(path: string): Reader<Entry> {
  const bytes = readFileSync(path);
  try {
    return new Reader(bytes);
  } catch {
    throw new Error(`${path} is not a database in MaxMind's format; if it is an archive, unpack it`);
  }
}

/** An event whose address is missing, malformed or not in the file stays as it is. */
export function countryOfIp(options: CountryOptions, { directory = '.' } = {}): Step {
  const { file, field, into } = OPTIONS.parse(options);
  const database = openDatabase(resolve(directory, file));
  return enrich((event) => {
    if (!(field in event)) throw new Error(`the event has no field "${field}"`);
    // A server that listens on both IPv4 and IPv6 writes an IPv4 address in its IPv6 form, ::ffff:1.2.3.4.
    const address = String(event[field])
      .trim()
      .replace(/^::ffff:(?=\d+\.)/i, '');
    const version = isIP(address);
    const entry = version === 0 || version > database.metadata.ipVersion ? null : database.get(address);
    const code = entry?.country?.iso_code ?? entry?.country_code ?? entry?.registered_country?.iso_code;
    return code === undefined ? undefined : { [into]: code };
  });
}
