// A consumer group with static members, by Kafka's rules. The tasks are dealt by the product's own function.
import { assignTasks } from '../../log/group.ts';
import { fenced } from './broker.ts';

export class Coordinator {
  private generation = 0;
  private isRebalancing = false;
  private readonly members = new Map();

  constructor(private readonly sessionMs) {}

  /** `client` stands for one run of the member. Gives its share and the generation, or nothing if it was replaced. */
  join(name, client, offer) {
    const before = this.members.get(name);
    before?.admit?.(undefined);
    clearTimeout(before?.session);
    const member = { client, offer, share: before?.share };
    this.members.set(name, member);
    // A member that has restarted gets its old share, and the others are not told.
    if (before && before.client !== client && !this.isRebalancing) {
      this.renewSession(name, member);
      return { share: member.share, generation: this.generation };
    }
    return new Promise((admit) => {
      member.admit = admit;
      this.rebalance();
    });
  }

  /** Whether the term goes on. */
  beat(name, client, generation) {
    if (!this.isCurrent(name, client, generation)) return false;
    const member = this.members.get(name);
    if (!member.admit) this.renewSession(name, member);
    return !this.isRebalancing;
  }

  /** A member may still commit while the group waits for it. */
  commitOffsets(name, client, generation) {
    if (!this.isCurrent(name, client, generation)) throw fenced(`member ${name}`);
  }

  leave(name, client) {
    const member = this.members.get(name);
    if (member?.client !== client) return;
    clearTimeout(member.session);
    this.members.delete(name);
    this.rebalance();
  }

  private isCurrent(name, client, generation) {
    return this.members.get(name)?.client === client && generation === this.generation;
  }

  private renewSession(name, member) {
    clearTimeout(member.session);
    member.session = setTimeout(() => this.leave(name, member.client), this.sessionMs).unref();
  }

  private rebalance() {
    const members = [...this.members];
    this.isRebalancing = members.some(([, { admit }]) => !admit);
    if (this.isRebalancing || members.length === 0) return;
    const shares = assignTasks(new Map(members.map(([name, { offer }]) => [name, offer])));
    this.generation++;
    for (const [name, member] of members) {
      member.share = shares.get(name);
      member.admit({ share: member.share, generation: this.generation });
      member.admit = undefined;
      this.renewSession(name, member);
    }
  }
}
