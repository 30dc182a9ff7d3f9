/** Names things in the log so that two namespaces never meet. No user's name starts with "_" or holds a ".". */
export class Names {
  constructor(readonly namespace: string | undefined) {}

  /** Those of another deployment, whose namespace is empty if it has none. Undefined means this one. */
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
