// One process's client of the simulated broker. A commit takes the requests that Kafka's does, in the same order.
import { EvertError, hasCode } from '../../base/errors.ts';
import { BATCH_BYTES_MAX } from '../../log/batch-format.ts';
import { MEMBER_HEARTBEAT_MS } from '../../log/group.ts';
import { fenced } from './broker.ts';
import { Coordinator } from './coordinator.ts';
import { chance } from './random.ts';

const unreachable = () => new EvertError('LOG_UNREACHABLE', 'the broker did not answer', 'Try again.');
const copyOf = ({ topic, partition, bytes }) => ({ topic, partition, bytes: Buffer.from(bytes) });
/** Without what tells one worker from another, so that a step has the same name in every run. */
const roleOf = (id) => id.replace(/\.w\w+-\d+$/, '');

/** For use outside a simulation: no delay and no fault. */
const DIRECT = { request: async (_, work) => work() };

export class SimulatedLog {
  constructor(
    private readonly broker,
    private readonly network = DIRECT,
  ) {}

  ensureTopic(topic, settings) {
    return this.ask(`create ${topic}`, () => this.broker.ensureTopic(topic, settings));
  }

  async inspectTopic() {
    return { wrongSettings: {}, batchBytesMax: BATCH_BYTES_MAX };
  }

  ranges(topic) {
    const read = () => this.broker.topics.get(topic)?.partitions.map(({ start, end }) => ({ start, end }));
    return this.ask(`list offsets of ${topic}`, read);
  }

  identity(topic) {
    return this.ask(`identify ${topic}`, () => this.broker.topics.get(topic)?.id);
  }

  reader() {
    const fetch = (positions, waitMs) => {
      const asked = positions.map(({ topic, partition, offset }) => ({ topic, partition, offset }));
      return this.ask(`fetch ${asked[0]?.topic ?? 'nothing'}`, () => this.broker.fetch(asked, waitMs));
    };
    return { fetch, close: () => undefined };
  }

  /** `commitOffsets` throws unless the writer's term in its group still lasts. */
  async writer(id, commitOffsets = undefined) {
    const { broker } = this;
    const role = roleOf(id);
    const ticket = await this.ask(`fence ${role}`, () => broker.startProducer(id));
    let isUsable = true;
    const produce = (what, batches) => {
      const copies = batches.map(copyOf);
      return this.ask(`${what} ${role}`, () => broker.produce(ticket, copies));
    };
    const fill = async (batches, closing) => {
      // As if the partitions had two leaders.
      const cut = chance(broker.settings.disorder) ? batches.length >> 1 : 0;
      const written = [];
      for (const some of [batches.slice(0, cut), batches.slice(cut)])
        if (some.length > 0) written.push(...(await produce('produce', some)));
      const ends = [...new Map(written.map((end) => [`${end.topic}/${end.partition}`, end])).values()];
      if (closing) await produce('produce the cut of', [{ ...closing, bytes: closing.build(ends) }]);
      if (commitOffsets) await this.ask(`commit offsets ${role}`, () => broker.producerOf(ticket) && commitOffsets());
    };
    const commit = async (batches, closing) => {
      if (!isUsable) throw fenced(`writer ${id}`);
      isUsable = false;
      await this.ask(`begin ${role}`, () => broker.begin(ticket, closing ? [...batches, closing] : batches));
      try {
        await fill(batches, closing);
      } catch (error) {
        if (!hasCode(error, 'LOG_UNREACHABLE'))
          await this.ask(`abort ${role}`, () => broker.end(ticket, false)).catch(() => undefined);
        throw error;
      }
      await this.ask(`commit ${batches.length > 0 ? 'records' : 'a cut'} ${role}`, () => broker.end(ticket, true));
      isUsable = true;
    };
    return { commit, close: () => undefined };
  }

  group(name, member) {
    const { groups, settings } = this.broker;
    if (!groups.has(name)) groups.set(name, new Coordinator(settings.sessionMs));
    const [coordinator, client] = [groups.get(name), Symbol()];
    let beats: NodeJS.Timeout;
    const next = async (offer) => {
      clearInterval(beats);
      const joined = await this.ask(`join ${name}`, () => coordinator.join(member, client, offer));
      if (!joined) return next(offer);
      const [{ share, generation }, ending] = [joined, new AbortController()];
      const beat = async () => {
        const asking = this.ask(`beat ${name}`, () => coordinator.beat(member, client, generation));
        if (!(await asking.catch(() => false))) ending.abort();
      };
      beats = setInterval(beat, MEMBER_HEARTBEAT_MS).unref();
      const writer = await this.writer(member, () => coordinator.commitOffsets(member, client, generation));
      return { ...share, ending: ending.signal, writer };
    };
    const leave = () => {
      clearInterval(beats);
      return this.ask(`leave ${name}`, () => coordinator.leave(member, client)).catch(() => undefined);
    };
    return { next, leave };
  }

  deleteTopic(topic) {
    return this.ask(`delete ${topic}`, () => void this.broker.topics.delete(topic));
  }

  /** Tries twice, as Kafka's client would, so a lost reply stores the batch twice. */
  append(batch) {
    const send = () => this.ask(`append ${batch.topic}`, () => void this.broker.append(copyOf(batch)));
    return send().catch(send);
  }

  trim(topic, offsets) {
    return this.ask(`trim ${topic}`, () => {
      for (const [partition, offset] of offsets.entries())
        this.broker.partition({ topic, partition }).discardBelow(offset);
    });
  }

  async maintain() {
    this.broker.clean();
  }

  close() {}

  private ask(step, work) {
    return this.network.request(step, work, unreachable);
  }
}
