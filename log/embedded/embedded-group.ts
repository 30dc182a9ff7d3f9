import { randomUUID } from 'node:crypto';
import { tuning } from '../../base/tuning.ts';
import { assignTasks } from '../assignment.ts';
import { type Assignment, MEMBER_HEARTBEAT_MS, type Subscription, taskCountOf } from '../group-protocol.ts';
import type { Epoch, Group, Writer } from '../log.ts';
import type { Storage } from './storage.ts';

/** A sign of life is a synced write, so it is given less often than the group is looked at. */

interface Member {
  readonly id: string;
  readonly seenAtMs: number;
  readonly offer: string;
  readonly deal: string;
  readonly share: string;
}

/** Whoever changes the members deals again, in the same write. Each commit checks that its deal still stands. */
export class EmbeddedGroup implements Group {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly storage: Storage,
    private readonly name: string,
    private readonly member: string,
    private readonly openWriter: (isAllowed: () => boolean) => Writer,
  ) {}

  async next(offer: Subscription): Promise<Epoch> {
    const { storage, name, member } = this;
    clearInterval(this.timer);
    const own = storage.write(() => {
      const before = this.own();
      storage
        .sql(`INSERT INTO members (group_name, id, seen_at_ms, offer) VALUES (?1, ?2, ?3, ?4)
          ON CONFLICT DO UPDATE SET seen_at_ms = ?3, offer = ?4`)
        .run(name, member, Date.now(), JSON.stringify(offer));
      if (!before || JSON.parse(before.share).taskCount < taskCountOf(offer) || this.hasExpiredMember())
        this.rebalance();
      return this.own()!;
    });
    const isCurrent = (): boolean => this.own()?.deal === own.deal;
    const ending = new AbortController();
    this.timer = setInterval(() => {
      try {
        this.heartbeat();
        if (!isCurrent()) ending.abort();
      } catch {
        ending.abort(); // The next term meets the failure, and reports it.
      }
    }, MEMBER_HEARTBEAT_MS).unref();
    return { ...JSON.parse(own.share), ending: ending.signal, writer: this.openWriter(isCurrent) };
  }

  async leave(): Promise<void> {
    clearInterval(this.timer);
    if (!this.storage.isOpen) return;
    this.storage.write(() => {
      this.storage.sql('DELETE FROM members WHERE group_name = ? AND id = ?').run(this.name, this.member);
      this.rebalance();
    });
  }

  private heartbeat(): void {
    const { storage } = this;
    if (Date.now() - (this.own()?.seenAtMs ?? Infinity) > tuning.groupSessionMs / 4) {
      storage
        .sql('UPDATE members SET seen_at_ms = ? WHERE group_name = ? AND id = ?')
        .run(Date.now(), this.name, this.member);
    }
    if (this.hasExpiredMember()) storage.write(() => this.hasExpiredMember() && this.rebalance());
  }

  private members(): Member[] {
    return this.storage
      .sql('SELECT id, seen_at_ms AS seenAtMs, offer, deal, share FROM members WHERE group_name = ?')
      .all(this.name);
  }

  private own(): Member | undefined {
    return this.members().find(({ id }) => id === this.member);
  }

  private hasExpiredMember(): boolean {
    return this.members().some(({ seenAtMs }) => Date.now() - seenAtMs > tuning.groupSessionMs);
  }

  private rebalance(): void {
    const { storage, name } = this;
    storage
      .sql('DELETE FROM members WHERE group_name = ? AND seen_at_ms < ?')
      .run(name, Date.now() - tuning.groupSessionMs);
    // The others are not asked again: what they hold is what they were last dealt.
    const offerOf = ({ offer, share }: Member): Subscription => ({
      ...JSON.parse(offer),
      ...(share && (JSON.parse(share) as Assignment)),
    });
    const offers = new Map(this.members().map((member) => [member.id, offerOf(member)]));
    const dealId = randomUUID();
    for (const [id, share] of offers.size > 0 ? assignTasks(offers) : []) {
      storage
        .sql('UPDATE members SET deal = ?, share = ? WHERE group_name = ? AND id = ?')
        .run(dealId, JSON.stringify(share), name, id);
    }
  }
}
