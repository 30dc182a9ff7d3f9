/**
 * Unlike `Promise.all`, it lets every write end before it throws, since a failure closes the stores under the others.
 */
export async function allOrFirstFailure(writes: readonly Promise<void>[]): Promise<void> {
  for (const outcome of await Promise.allSettled(writes)) {
    if (outcome.status === 'rejected') throw outcome.reason;
  }
}
