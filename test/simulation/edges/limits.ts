// Some of the product's constants, which a seed lowers so that a few rows go where otherwise only millions would.
const setters = new Map();

/** The bundle calls it for each of them. */
export function offerLimit(name, usual, set) {
  setters.set(name, (value = usual) => set(value));
}

export function setLimits(limits) {
  for (const [name, value] of Object.entries(limits)) {
    if (!setters.has(name)) throw new Error(`there is no constant ${name}: correct scenario.ts and bundle.ts`);
    setters.get(name)(value);
  }
}
