// The watermark of a join of tables promises that its output has every earlier change, also where it reads another
// join.
import { show } from './difference.ts';
import { versionsSince } from './recompute.ts';

/** Each member is in the team, and has the employer, that the tables had just before the watermark or later. */
export function staleTeamProblem({ postgres }, teams, watermarkMs) {
  const changes = postgres.wal.flatMap((commit) => commit.changes).filter(({ table }) => table === 'people');
  const since = (table, key) => versionsSince(postgres, watermarkMs - 1, table, key);
  const isFresh = (team, { name, employer }) =>
    changes.some(
      ({ row }) =>
        row?.name === name && since('people', row.id).some((one) => one?.name === name && one.company === team),
    ) &&
    (employer === undefined || since('companies', team).some((one) => one?.name === employer?.name));
  const stale = [...teams.values()].find((team) => team && !team.members.every((member) => isFresh(team.id, member)));
  return stale && `at the watermark ${watermarkMs}, teams still has ${show(stale)}`;
}
