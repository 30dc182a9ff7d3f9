// Random choices. In a simulation the seed drives `Math.random`, for the product and the simulation alike.

/** A Weyl sequence through a mixer, so that seeds which are neighbours have nothing in common. */
export function seeded(seed) {
  const mix = (word) => {
    const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
    const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
    return (twice ^ (twice >>> 16)) >>> 0;
  };
  let state = mix(seed);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    return mix(state) / 2 ** 32;
  };
}

export const chance = (share) => Math.random() < share;
/** A whole number, with both ends included. */
export const between = (least, most) => least + Math.floor(Math.random() * (most - least + 1));
export const pick = (choices) => choices[between(0, choices.length - 1)];
/** Each order of magnitude is as likely as the next. */
export const spread = (least, most) => least * (most / least) ** Math.random();

export function shuffle(items) {
  for (let at = items.length - 1; at > 0; at--) {
    const other = between(0, at);
    [items[at], items[other]] = [items[other], items[at]];
  }
  return items;
}
