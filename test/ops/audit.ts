/** Runs an audit, and gives its differences and statuses as short texts. */
export async function audit(project, options) {
  const { ok, checks } = await project.use((evert) => evert.audit(options));
  const found = checks.flatMap(({ layer, differences }) =>
    differences.map(({ key, kind }) => `${layer} ${key} ${kind}`),
  );
  return { ok, found: found.sort(), statuses: checks.map(({ layer, status }) => `${layer} ${status}`), checks };
}
