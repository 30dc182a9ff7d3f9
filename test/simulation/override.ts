/**
 * Replaces a method of a class, or of its prototype, and returns a function that puts the original back.
 * The replacement gets the object, the original method bound to it, and then the call's arguments.
 */
export function override(owner, name, replacement) {
  const original = Object.getOwnPropertyDescriptor(owner, name)?.value;
  if (typeof original !== 'function') {
    const className = typeof owner === 'function' ? owner.name : owner.constructor.name;
    throw new Error(`${className} has no method ${name} to override: correct the simulation's broken rules`);
  }
  owner[name] = function (...args) {
    return replacement(this, original.bind(this), ...args);
  };
  return () => {
    owner[name] = original;
  };
}
