import { EvertError } from '../../base/errors.ts';

/** A change that a running connector cannot adopt. Its supervisor restarts it, and the new start adopts the change. */
export function restartError(problem: string): EvertError {
  return new EvertError('RESTART', problem, 'The connector sets itself up anew.');
}
