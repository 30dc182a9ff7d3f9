// Stands in for the log that a deployment opens when its config names no broker.
import { SimulatedLog } from '../simulated-log.ts';
import { world } from './present.ts';

export class EmbeddedLog extends SimulatedLog {
  constructor() {
    super(world.broker, world.network);
  }
}
