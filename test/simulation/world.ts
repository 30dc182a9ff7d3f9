// One seed's run: a rough time, the healing, and the comparison.
import { explain } from '../../base/errors.ts';
import { pause } from '../../base/time.ts';
import { loadConfig } from '../../config/load.ts';
import { prepare, runParts } from '../../ops/run.ts';
import { Deployment } from '../../pipeline/deployment.ts';
import { selectParts } from '../../pipeline/parts.ts';
import { Broker } from './broker.ts';
import { Disk } from './disk.ts';
import { setLimits } from './edges/limits.ts';
import { enter } from './edges/present.ts';
import { Network } from './network.ts';
import { askForCopy, mayEndCommand, replaceGeneration } from './operator.ts';
import { Oracle } from './oracle.ts';
import { Postgres } from './postgres.ts';
import { between, chance, pick, spread } from './random.ts';
import { CONFIG_PATH, chooseScenario } from './scenario.ts';
import { Process, Scheduler } from './scheduler.ts';
import { Workload } from './workload.ts';

/** From the end of the faults. */
const SETTLED_WITHIN_MS = 60_000;
/** How long the topics must have been left alone, so that a record which comes twice has had time to. */
const QUIET_MS = 1000;

export class World {
  readonly clock;
  readonly searchServer = new Disk();
  readonly atEnd = [];
  failure;
  private readonly processes = new Set();
  private isRough = true;

  constructor(
    seed,
    readonly coverage,
    onLine,
  ) {
    this.clock = new Scheduler(seed, onLine);
    enter(this);
    const scenario = chooseScenario();
    const { files: _, ...shown } = scenario;
    this.clock.trace(JSON.stringify(shown));
    setLimits(scenario.limits);
    this.scenario = scenario;
    this.config = loadConfig(CONFIG_PATH, {});
    this.machines = scenario.machines.map((machine) => ({ ...machine, disk: new Disk(), startCount: 0 }));
    this.network = new Network(this, scenario.latencyMs);
    this.broker = new Broker(scenario.broker);
    this.postgres = new Postgres(scenario.postgres);
    this.workload = new Workload(this);
    this.oracle = new Oracle(this);
    this.broker.onCommitted = this.oracle.onCommitted;
  }

  /** Gives what went wrong, if anything did. */
  async run() {
    const onError = (error) => this.fail(`${this.clock.current.name} has an uncaught error: ${error.stack}`);
    process.on('unhandledRejection', onError);
    this.clock.after(0, this.clock.outside, () => this.direct().catch(onError));
    await this.clock.run(onError);
    process.off('unhandledRejection', onError);
    for (const release of this.atEnd) release();
    return this.failure;
  }

  fail(problem) {
    this.failure ??= problem;
    this.clock.trace(`FAILS: ${problem}`);
    this.clock.end();
  }

  note(fault, detail = '', victim = undefined) {
    this.coverage.count(fault);
    this.clock.trace(`FAULT ${fault} ${detail}`, victim);
  }

  /** Kills the process. Its machine may go down with it, and lose its last writes or its whole disk. */
  crash(victim) {
    const { machine } = victim;
    const damage = pick([undefined, undefined, 'lose power', 'lose disk']);
    const onMachine = [...this.processes].filter((other) => other.machine === machine);
    for (const dying of damage ? onMachine : [victim]) this.bury(dying);
    if (!damage) return;
    this.note(damage, machine.name);
    if (damage === 'lose disk') machine.disk.files.clear();
    else machine.disk.losePower();
  }

  private async direct() {
    const { scenario, workload, network, machines } = this;
    const schemaId = await this.createStream();
    for (const machine of machines) setTimeout(() => this.startRun(machine), spread(1, 1500));
    // A first start has the most steps, and so would be all that most seeds ever got to.
    setTimeout(() => this.isRough && Object.assign(network, { faults: scenario.faults }), pick([0, 1500, 2500]));
    this.repeat(260, () => workload.transact());
    this.repeat(8000, () => workload.truncate());
    if (scenario.hasEvents) setTimeout(() => this.repeat(250, () => workload.sendEvents(schemaId)), 1500);
    for (const [everyMs, upset] of this.upsets()) if (chance(0.6)) this.repeat(everyMs, upset);
    if (scenario.config.indexes && chance(0.6))
      setTimeout(() => this.startCommand('rebuild', replaceGeneration), between(1500, scenario.roughMs));
    await pause(scenario.roughMs);

    this.clock.trace('HEALS');
    [this.isRough, network.faults] = [false, undefined];
    const isAtRest = () =>
      this.postgres.open.size === 0 &&
      Date.now() - this.oracle.changedAtMs > QUIET_MS &&
      [...this.processes].every(({ held, isCommand }) => !held && !isCommand);
    await this.awaitNo(() => (isAtRest() ? this.oracle.problem() : 'it does not come to rest'));
    for (const { stopping } of this.processes) stopping.stop();
    this.isEnding = true;
    await this.awaitNo(() => [...this.processes].map(({ name }) => `${name} does not stop`)[0]);
    const problem = this.oracle.problem();
    if (problem) this.fail(`after a clean stop, ${problem}`);
    for (const { headers } of this.oracle.events)
      this.coverage.count(
        headers.some(([, text]) => /:(unknown|before-history)$/.test(text)) ? 'marked events' : 'exact events',
      );
    this.clock.end();
  }

  /** The faults that strike at no particular step, and how often. */
  private upsets() {
    const { broker, postgres, coverage } = this;
    const hide = () => {
      const partition = pick([...broker.topics.values()].flatMap(({ partitions }) => partitions));
      const forMs = between(100, 2500);
      this.note('hide a partition', `${partition.topic}/${partition.partition} for ${forMs} ms`);
      partition.hiddenUntilMs = Date.now() + forMs;
      setTimeout(() => partition.wake(), forMs);
    };
    const compact = () => {
      const removed = broker.clean(() => chance(0.5));
      coverage.count('records compacted', removed);
      this.clock.trace(`compacts ${removed} records away`);
    };
    const stopOne = () => {
      const victim = pick([...this.processes].filter(({ isCommand }) => !isCommand));
      if (victim) this.note('stop cleanly', '', victim);
      victim?.stopping.stop();
    };
    return [
      [800, hide],
      [700, compact],
      [6000, stopOne],
      [9000, () => this.note('restart Postgres') ?? postgres.restart()],
      [5000, () => this.startCommand('copy', askForCopy)],
    ];
  }

  /** At random moments, until the healing. */
  private repeat(meanMs, action) {
    const act = () => {
      if (!this.isRough) return;
      action();
      this.repeat(meanMs, action);
    };
    setTimeout(act, -meanMs * Math.log(1 - Math.random()));
  }

  private async awaitNo(problem) {
    for (const deadlineMs = Date.now() + SETTLED_WITHIN_MS; problem(); await pause(300))
      if (Date.now() > deadlineMs) this.fail(problem());
  }

  private async createStream() {
    const deployment = await Deployment.open(this.config, { logger: () => undefined });
    await prepare(deployment, [], [this.config.sources.get('views')]);
    return (await deployment.registry.versions())[0].id;
  }

  private startRun(machine) {
    if (this.isEnding) return;
    const parts = selectParts(this.config, machine.parts);
    const started = this.start(`${machine.name}${++machine.startCount}`, machine, (deployment, signal) =>
      runParts(deployment, parts, { signal }),
    );
    started.atDeath.add(() => this.clock.after(spread(20, 5000), this.clock.outside, () => this.startRun(machine)));
  }

  private startCommand(name, command) {
    const run = (deployment, signal) =>
      command(deployment, signal, this.coverage).catch((error) => {
        if (!mayEndCommand(error)) throw error;
        this.clock.trace(explain(error));
      });
    this.start(name, pick(this.machines.slice(0, 2)), run).isCommand = true;
  }

  /** No fault here is one that a process may give up for. */
  private start(name, machine, main) {
    const { clock } = this;
    const [started, stopping] = [new Process(name, machine), new AbortController()];
    started.stopping = { stop: () => clock.after(0, started, () => stopping.abort()) };
    this.processes.add(started);
    clock.after(0, started, async () => {
      try {
        const logger = (part, message) => clock.trace(`LOG ${part}: ${message}`);
        await main(await Deployment.open(this.config, { logger }), stopping.signal);
        clock.after(0, clock.outside, () => this.bury(started));
      } catch (error) {
        this.fail(`${name} has given up: ${error.code ? `${error.code}: ${explain(error)}` : error.stack}`);
      }
    });
    return started;
  }

  private bury(dead) {
    if (!this.processes.delete(dead)) return;
    this.clock.trace('ends', dead);
    this.clock.kill(dead);
  }
}
