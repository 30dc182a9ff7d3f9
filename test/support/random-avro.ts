import { range } from './basics.ts';

/** A random record schema and one value of it, with unions wrapped. Its first field always takes up bytes. */
export function randomRecord(random) {
  let names = 0;
  const some = (make) => range(random(4)).map(make);
  const scalars = [
    () => ({ json: 'int', make: () => random(2 ** 32) - 2 ** 31 }),
    () => ({ json: 'long', make: () => (random(2 ** 30) - 2 ** 29) * 2 ** random(21) }),
    () => ({ json: 'boolean', make: () => random(2) === 1 }),
    () => ({ json: 'float', make: () => random(1000) / 8 }),
    () => ({ json: 'double', make: () => random(1000) / 7 }),
    () => ({ json: 'string', make: () => 'é'.repeat(random(100)) }),
    () => ({ json: 'bytes', make: () => Buffer.from(some(() => random(256))) }),
    () => ({ json: { type: 'enum', name: `E${names++}`, symbols: ['A', 'B'] }, make: () => 'AB'[random(2)] }),
    () => ({ json: { type: 'fixed', name: `F${names++}`, size: 3 }, make: () => Buffer.alloc(3, random(256)) }),
  ];
  const scalar = () => scalars[random(scalars.length)]();
  const record = (depth) => {
    const fields = range(1 + random(6)).map((index) => ({ name: `f${index}`, ...any(depth + 1) }));
    return {
      json: { type: 'record', name: `R${names++}`, fields: fields.map(({ name, json }) => ({ name, type: json })) },
      make: () => Object.fromEntries(fields.map(({ name, make }) => [name, make()])),
    };
  };
  const any = (depth) => {
    const kind = depth > 2 ? 9 : random(10);
    if (kind === 0) return record(depth);
    const { json, make } = kind < 3 ? any(depth + 1) : scalar();
    if (kind === 1) return { json: { type: 'array', items: json }, make: () => some(make) };
    if (kind === 2)
      return { json: { type: 'map', values: json }, make: () => Object.fromEntries(some((key) => [key, make()])) };
    if (kind < 6) return { json: ['null', json], make: () => (random(3) ? { [json.name ?? json]: make() } : null) };
    return { json, make };
  };
  const { json, make } = record(0);
  return { json, value: make() };
}
