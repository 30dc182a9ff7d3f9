import { EvertError } from '../base/errors.ts';
import { matchName, suggest } from '../base/nearest.ts';
import { type Declared, kindOf } from './config.ts';
import type { Place } from './place.ts';

/** Things by name. One that needs an unset variable is kept as that error, and throws it when it is asked for. */
export class Catalog<Item extends Declared<string>> {
  private readonly items = new Map<string, Item | EvertError>();

  constructor(private readonly what: string) {}

  add(item: Item): void {
    const twin = this.items.get(matchName(item.name, this.names()) ?? '');
    if (twin && !(twin instanceof EvertError)) {
      throw item.place.error(
        `the name "${item.name}" is taken by the ${kindOf(twin)} at ${twin.place}`,
        'Rename one of them.',
      );
    }
    if (!twin) this.items.set(item.name, item);
  }

  withhold(name: string, error: EvertError): void {
    this.items.set(name, error);
  }

  names(): string[] {
    return [...this.items.keys()];
  }

  has(name: string): boolean {
    return matchName(name, this.names()) !== undefined;
  }

  /** With a place, a wrong name is a mistake in the config; without, in the command. */
  get(name: string, place?: Place): Item {
    const item = this.items.get(matchName(name, this.names()) ?? '');
    if (item instanceof EvertError) throw item;
    if (item) return item;
    const [problem, fix] = [`there is no ${this.what} "${name}"`, suggest(name, this.names())];
    throw place ? place.error(problem, fix) : new EvertError('BAD_USAGE', problem, fix);
  }

  /** For a command, whose name may be left out when there is one. */
  namedOrOnly(name: string | undefined): Item {
    const [only, second] = this.names();
    if (name !== undefined || (only !== undefined && second === undefined)) return this.get(name ?? only!);
    const fix = only === undefined ? 'Declare one in the config.' : `Name one of ${this.names().join(', ')}.`;
    throw new EvertError('BAD_USAGE', `no ${this.what} is named`, fix);
  }

  all(): Item[] {
    return this.names().map((name) => this.get(name));
  }

  usable(): Item[] {
    return [...this.items.values()].filter((item): item is Item => !(item instanceof EvertError));
  }
}
