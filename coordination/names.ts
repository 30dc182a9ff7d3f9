/** Names things in the log so that two namespaces never meet. No user's name starts with "_" or holds a ".". */
export class Names {
  constructor(readonly namespace: string | undefined) {}

  /**
   * The names of another deployment. An empty namespace means one that has none, and undefined means this deployment.
   */
  of(namespace: string | undefined): Names {
    return namespace === undefined ? this : new Names(namespace || undefined);
  }

  topic(name: string): string {
    return this.namespace === undefined ? name : `${this.namespace}.${name}`;
  }

  /** A topic or writer id of Evert's own. */
  internal(...parts: string[]): string {
    return this.topic(['_evert', ...parts].join('.'));
  }
}
