import { formatCount } from '../base/format.ts';
import type { Sample } from './subject.ts';

/** A median, and the least and greatest of the rounds. */
export interface Figure {
  readonly median: number;
  readonly least: number;
  readonly most: number;
}

export type Summary = Record<keyof Sample, Figure>;

/** Compares Evert with a peer. `ratio` is above 1 when we are better. */
export interface Comparison {
  readonly name: string;
  readonly measure: 'perSecond' | 'perCpuSecond';
  readonly ours: number;
  readonly peer: number;
  readonly ratio: number;
  readonly peerName: string;
  readonly contenders: Readonly<Record<string, Summary>>;
}

/** What is measured with no peer. */
export interface Measurement extends Figure {
  readonly name: string;
  readonly unit: string;
}

export const OURS = 'Evert';

function figureOf(values: readonly number[]): Figure {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  const median = (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
  return { median, least: sorted[0]!, most: sorted.at(-1)! };
}

export function percentile(values: readonly number[], percent: number): number {
  return values.toSorted((a, b) => a - b)[Math.floor((values.length * percent) / 100)]!;
}

function summarize(samples: readonly Sample[]): Summary {
  const of = (key: keyof Sample): Figure => figureOf(samples.map((sample) => sample[key]));
  return { perSecond: of('perSecond'), perCpuSecond: of('perCpuSecond'), peakMegabytes: of('peakMegabytes') };
}

function formatNumber(value: number): string {
  return value >= 100 ? formatCount(Math.round(value)) : value.toFixed(2);
}

function formatFigure({ median, least, most }: Figure): string {
  return `${formatNumber(median)} (${formatNumber(least)} to ${formatNumber(most)})`;
}

export class Report {
  readonly results: Comparison[] = [];
  readonly measurements: Measurement[] = [];

  /** Compares us with the best of `peers`. The other contenders are only shown. */
  compare(
    name: string,
    measure: Comparison['measure'],
    samples: ReadonlyMap<string, readonly Sample[]>,
    peers = [...samples.keys()].filter((contender) => contender !== OURS),
  ): Comparison {
    const contenders = Object.fromEntries([...samples].map(([contender, own]) => [contender, summarize(own)]));
    const rateOf = (contender: string): number => contenders[contender]![measure].median;
    const peerName = peers.toSorted((a, b) => rateOf(b) - rateOf(a))[0]!;
    const ours = rateOf(OURS);
    const peer = rateOf(peerName);
    const comparison = { name, measure, ours, peer, ratio: ours / peer, peerName, contenders };
    this.results.push(comparison);
    return comparison;
  }

  measure(name: string, unit: string, values: readonly number[]): void {
    this.measurements.push({ name, unit, ...figureOf(values) });
  }

  /** The time and the memory that one of our runs took. */
  cost(name: string, samples: readonly Sample[]): void {
    const each = (read: (sample: Sample) => number): number[] => samples.map(read);
    this.measure(
      `${name}, rate`,
      'a second',
      each(({ perSecond }) => perSecond),
    );
    this.measure(
      `${name}, CPU`,
      'µs each',
      each(({ perCpuSecond }) => 1e6 / perCpuSecond),
    );
    this.measure(
      `${name}, memory`,
      'MB',
      each(({ peakMegabytes }) => peakMegabytes),
    );
  }

  toString(): string {
    const comparisons = this.results.flatMap(({ name, measure, ratio, peerName, contenders }) => [
      `${name}: ${ratio.toFixed(2)} times ${peerName}, ${measure === 'perSecond' ? 'by the clock' : 'per CPU-second'}`,
      ...Object.entries(contenders).map(
        ([contender, { perSecond, perCpuSecond, peakMegabytes }]) =>
          `  ${contender}: ${formatFigure(perSecond)} a second, ${formatFigure(perCpuSecond)} a CPU-second, ${formatFigure(peakMegabytes)} MB`,
      ),
    ]);
    const measurements = this.measurements.map((figure) => `${figure.name}: ${formatFigure(figure)} ${figure.unit}`);
    return [...comparisons, ...measurements].join('\n');
  }
}
