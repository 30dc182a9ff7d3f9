/** Whether a parsed JSON or YAML value is an object with keys, and not an array, a scalar or null. */
export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
