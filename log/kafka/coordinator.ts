import { type Cluster, CODE, codeOf } from './cluster.ts';
import type { BrokerCalls, Connection } from './connection.ts';

const TYPES = { group: 0, transaction: 1 };

/** The broker that looks after one group or one transactional id. */
export class Coordinator {
  private address: string | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly type: keyof typeof TYPES,
    private readonly id: string,
  ) {}

  /** Every request to a coordinator is safe to repeat, so one whose reply is lost is sent again. */
  ask<Reply>(what: string, request: (connection: Connection) => Promise<Reply>, forMs?: number): Promise<Reply> {
    const attempt = async (): Promise<Reply> => {
      this.address ??= await this.find();
      try {
        return await request(this.cluster.to(this.address));
      } catch (error) {
        if (codeOf(error) !== CODE.concurrentTransactions) this.address = undefined;
        throw error;
      }
    };
    return this.cluster.retrying(`${what} for ${this.id}`, attempt, forMs);
  }

  call<Reply>(what: string, request: (broker: BrokerCalls) => Promise<Reply>): Promise<Reply> {
    return this.ask(what, (connection) => connection.call(request));
  }

  private async find(): Promise<string> {
    const request = { groupId: this.id, coordinatorType: TYPES[this.type] };
    const { coordinator } = await this.cluster.askAny((to) =>
      to.call((broker) => broker.findGroupCoordinator(request)),
    );
    return `${coordinator.host}:${coordinator.port}`;
  }
}
