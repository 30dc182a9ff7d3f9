import type { Collation } from '../../schema/postgres-type.ts';

export interface CollationFacts {
  /** The database's default collation goes by its locale. */
  name: string;
  /** It is `c` for the C library, `i` for ICU, and `b` for Postgres's own. */
  provider: string;
  locale: string | null;
  isDeterministic: boolean;
  encoding: string;
}

/**
 * Selects the `CollationFacts` of the collation with this OID, or null. The columns of pg_database differ between the
 * versions of Postgres, so they are read through JSON.
 */
export function collationFacts(oid: string): string {
  return `(SELECT jsonb_build_object('isDeterministic', collisdeterministic, 'encoding', getdatabaseencoding()) ||
      CASE WHEN collprovider <> 'd' THEN jsonb_build_object('name', collname, 'provider', collprovider, 'locale', collcollate)
      ELSE (SELECT jsonb_build_object('name', coalesce(d ->> 'datlocale', d ->> 'daticulocale', d ->> 'datcollate'),
          'provider', coalesce(d ->> 'datlocprovider', 'c'), 'locale', d ->> 'datcollate')
        FROM pg_database, to_jsonb(pg_database) d WHERE datname = current_database()) END
    FROM pg_collation WHERE pg_collation.oid = ${oid})`;
}

/** Selects whether `lower` changes no letter but A to Z under the database's default collation. */
export const FOLDS_ONLY_ASCII = `(SELECT CASE coalesce(d ->> 'datlocprovider', 'c')
    WHEN 'c' THEN d ->> 'datctype' IN ('C', 'POSIX') WHEN 'b' THEN d ->> 'datlocale' = 'C' ELSE false END
  FROM pg_database, to_jsonb(pg_database) d WHERE datname = current_database())`;

const BYTEWISE_LOCALE = /^(C|POSIX|C\.UTF-?8)$/i;
/** In these encodings, the order of the bytes is that of the code points. */
const ORDERED_ENCODINGS = ['UTF8', 'LATIN1', 'SQL_ASCII'];

export function collationOf({ name, provider, locale, isDeterministic, encoding }: CollationFacts): Collation {
  const isBytewise = provider === 'b' || (provider === 'c' && BYTEWISE_LOCALE.test(locale ?? ''));
  return { name, ordersByCodePoint: isBytewise && ORDERED_ENCODINGS.includes(encoding), isDeterministic };
}
