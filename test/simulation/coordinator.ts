// A consumer group with static members, by Kafka's rules. The tasks are assigned by the product's own function.
import { assignTasks } from '../../coordination/assignment.ts';
import { fenced } from './broker.ts';

export class Coordinator {
  private epoch = 0;
  private isRebalancing = false;
  private readonly members = new Map();

  constructor(private readonly sessionMs) {}

  /** `client` stands for one run of the member. Gives its assignment and the epoch, or nothing if it was replaced. */
  join(name, client, subscription) {
    const before = this.members.get(name);
    before?.admit?.(undefined);
    clearTimeout(before?.session);
    const member = { client, subscription, assignment: before?.assignment };
    this.members.set(name, member);
    // A member that has restarted gets its old assignment, and there is no rebalance.
    if (before && before.client !== client && !this.isRebalancing) {
      this.renewSession(name, member);
      return { assignment: member.assignment, epoch: this.epoch };
    }
    return new Promise((admit) => {
      member.admit = admit;
      this.rebalance();
    });
  }

  /** Returns whether the member's epoch goes on. */
  heartbeat(name, client, epoch) {
    if (!this.isCurrent(name, client, epoch)) return false;
    const member = this.members.get(name);
    if (!member.admit) this.renewSession(name, member);
    return !this.isRebalancing;
  }

  /** A member may still commit while a rebalance waits for it to rejoin. */
  commitOffsets(name, client, epoch) {
    if (!this.isCurrent(name, client, epoch)) throw fenced(`member ${name}`);
  }

  leave(name, client) {
    const member = this.members.get(name);
    if (member?.client !== client) return;
    clearTimeout(member.session);
    this.members.delete(name);
    this.rebalance();
  }

  private isCurrent(name, client, epoch) {
    return this.members.get(name)?.client === client && epoch === this.epoch;
  }

  private renewSession(name, member) {
    clearTimeout(member.session);
    member.session = setTimeout(() => this.leave(name, member.client), this.sessionMs).unref();
  }

  private rebalance() {
    const members = [...this.members];
    this.isRebalancing = members.some(([, { admit }]) => !admit);
    if (this.isRebalancing || members.length === 0) return;
    const assignments = assignTasks(new Map(members.map(([name, { subscription }]) => [name, subscription])));
    this.epoch++;
    for (const [name, member] of members) {
      member.assignment = assignments.get(name);
      member.admit({ assignment: member.assignment, epoch: this.epoch });
      member.admit = undefined;
      this.renewSession(name, member);
    }
  }
}
