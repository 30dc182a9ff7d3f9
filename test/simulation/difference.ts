export const show = (value) => JSON.stringify(value ?? null);

/** The first key at which two maps differ. */
export function difference(what, found, wanted) {
  const key = [...wanted.keys(), ...found.keys()].find((one) => show(found.get(one)) !== show(wanted.get(one)));
  return key && `${what} has ${show(found.get(key))} for key ${key}, and should have ${show(wanted.get(key))}`;
}

export function lastOfEachKey(records) {
  return new Map(records.map(({ key, value }) => [key, value]));
}
