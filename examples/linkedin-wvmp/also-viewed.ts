import { derive, filter, type Step } from 'evert';

type View = { readonly viewedProfileId: string };
type Pair = { readonly profileId: string; readonly otherId: string };

const SESSION_GAP_MS = 30 * 60_000;
/** A crawler's session would otherwise pair every profile with every other. */
const PROFILES_PER_SESSION_MAX = 20;

/** Pairs each profile, once, with those that its session has seen before. */
const pairUp = derive<View | Pair, { profiles: string[]; endMs: number }, Pair>(
  (event, { store, setTimer, time }) => {
    if (!('viewedProfileId' in event)) return [];
    const { viewedProfileId: profileId } = event;
    const { profiles = [], endMs = 0 } = store.get('session') ?? {};
    const isNew = !profiles.includes(profileId) && profiles.length < PROFILES_PER_SESSION_MAX;
    const session = {
      profiles: isNew ? [...profiles, profileId] : profiles,
      endMs: Math.max(endMs, time + SESSION_GAP_MS),
    };
    store.set('session', session);
    setTimer(session.endMs);
    return (isNew ? profiles : []).flatMap((otherId) => [
      { profileId, otherId },
      { profileId: otherId, otherId: profileId },
    ]);
  },
  { onTimer: (_, { store }) => store.delete('session') },
);

export const viewedTogether: Step = [pairUp, filter<View | Pair>((event) => 'otherId' in event)];
