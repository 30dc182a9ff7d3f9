// Stands in for node:crypto and node:os.
import { between } from '../random.ts';
import { world } from './current-world.ts';

export * from 'node:crypto';
export * from 'node:os';

export const randomUUID = () => `00000000-0000-4000-8000-${between(2 ** 44, 2 ** 48 - 1).toString(16)}`;
export const hostname = () => world?.clock.current.machine?.name ?? 'nowhere';
