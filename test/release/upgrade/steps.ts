import { enrich, fold } from 'evert';

const BREAK_MS = 30 * 60_000;

/** Puts in `ms` how many plays the user has had, and repeats their last play as a "break" when they pause. */
export const countPlays = enrich(
  (play, { store, time, setTimer }) => {
    if (play.game === 'break') return;
    const counted = { ...play, ms: (store.get('last')?.ms ?? 0) + 1 };
    store.set('last', counted);
    setTimer(time + BREAK_MS, 'break');
    return counted;
  },
  { onTimer: (_, { store }) => ({ ...store.get('last'), game: 'break' }) },
);

export const addUp = fold((row, { game, ms }) => ({ game, ms: (row?.ms ?? 0) + ms }));
