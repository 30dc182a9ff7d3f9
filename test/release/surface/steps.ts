import { filter } from 'evert';

export const keepAll = filter(() => true);
