// The audit imports the table lock under this name.
export { beginWithLock as pin } from './catalog/table-lock.ts';
