// The Postgres type of a value, where its Avro type does not say all of it. It travels in the Avro schema, as the
// attribute `evert.type`, which other programs and older releases ignore. Its JSON is a stored format.

export interface Collation {
  readonly name: string;
  /** Whether it orders text as its code points do, like `C` and `C.UTF-8`. */
  readonly ordersByCodePoint: boolean;
  /** Under a collation that is not deterministic, texts with different bytes can be equal. */
  readonly isDeterministic: boolean;
}

export interface PostgresType {
  /** The name in `pg_type`, without a schema, such as `numeric`, `bpchar` or `citext`. A domain has its base's. */
  readonly name: string;
  /** A base type that is built into Postgres has no kind, so a user's own type can never be taken for one. */
  readonly kind?: 'extension' | 'enum' | 'composite' | 'range' | 'multirange' | 'array' | 'other';
  /** The digits of a `numeric`, and those after its point. */
  readonly precision?: number;
  readonly scale?: number;
  /** The length of a `char`, `varchar`, `bit` or `varbit`. */
  readonly length?: number;
  /** The labels of an enum, in their order. */
  readonly labels?: readonly string[];
  readonly collation?: Collation;
  /** A `citext` ignores case as its database does, and under `LC_CTYPE` `C` only A to Z have another case. */
  readonly foldsOnlyAscii?: true;
  /** The type of an array's elements, or of the bounds of a range or a multirange. */
  readonly element?: PostgresType;
}
