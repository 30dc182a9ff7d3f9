// Lists the records that a part could not process, and retries or discards them.

export { canRetry, discardDeadLetters, retryDeadLetters } from './dead-letters/close.ts';
export { type DeadLetter, listDeadLetters, partWithDeadLetters } from './dead-letters/list.ts';
export { type DeadLetterSummary, summarizeDeadLetters } from './dead-letters/summary.ts';
