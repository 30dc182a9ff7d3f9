/** The transactions whose changes a query can see, from the text of `pg_current_snapshot()`. */
export class Visibility {
  private readonly nextId: number;
  private readonly openIds: ReadonlySet<number>;

  constructor(text: string) {
    const [, next = '', open = ''] = text.split(':');
    // The replication stream has only the low 32 bits of a transaction's id.
    const lowBits = (id: string): number => Number(BigInt.asUintN(32, BigInt(id)));
    this.nextId = lowBits(next);
    this.openIds = new Set(open.split(',').filter(Boolean).map(lowBits));
  }

  sees(transactionId: number): boolean {
    // The ids wrap around, so they are compared by their signed difference.
    return ((transactionId - this.nextId) | 0) < 0 && !this.openIds.has(transactionId);
  }
}
