import { filter, fold } from 'evert';

export const keepAll = filter(() => true);
export const tally = fold((row, { page, ms }) => ({ page, ms: (row?.ms ?? 0) + ms }));
