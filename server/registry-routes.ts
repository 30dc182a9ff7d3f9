// The built-in registry, over the routes that Confluent's serializers use.
import { explain, hasCode } from '../base/errors.ts';
import { type BuiltInRegistry, compactSchema, type SubjectVersion } from '../schema/built-in-registry.ts';
import { Schema } from '../schema/schema.ts';
import { Refusal, type Request, type Route } from './http.ts';

const SUBJECT_LENGTH_MAX = 255;

/** Confluent's codes start with their HTTP status. */
function refuse(code: number, message: string): never {
  throw new Refusal(Number(String(code).slice(0, 3)), { error_code: code, message });
}

async function schemaIn(request: Request): Promise<Schema> {
  const { schema, schemaType = 'AVRO' } = ((await request.body()) ?? {}) as Record<string, unknown>;
  if (schemaType !== 'AVRO' || typeof schema !== 'string')
    refuse(42201, 'The body must hold an Avro schema, as a string.');
  try {
    return new Schema(schema);
  } catch (error) {
    return refuse(42201, explain(error));
  }
}

/** Passes on any error but the registry's refusal. */
function ifRefused<T>(answer: (message: string) => T): (error: unknown) => T {
  return (error) => {
    if (!hasCode(error, 'REGISTRY_REFUSED')) throw error;
    return answer(explain(error));
  };
}

export function registryRoutes(registry: BuiltInRegistry): Route[] {
  const versionsOf = async ({ params: [subject] }: Request): Promise<SubjectVersion[]> => {
    const versions = (await registry.versions()).filter((version) => version.subject === subject);
    return versions.length > 0 ? versions : refuse(40401, 'Subject not found.');
  };
  const get = (path: RegExp, handle: Route['handle']): Route => ({ method: 'GET', path, handle });
  const post = (path: RegExp, handle: Route['handle']): Route => ({ method: 'POST', path, handle });
  return [
    get(/^\/config(?:\/[^/]+)?$/, async () => ({ compatibilityLevel: 'BACKWARD' })),
    get(/^\/schemas\/ids\/(\d+)$/, async ({ params: [id] }) => ({
      schema: (await registry.find(Number(id)))?.text ?? refuse(40403, 'Schema not found.'),
    })),
    get(/^\/subjects$/, async () => [...new Set((await registry.versions()).map(({ subject }) => subject))]),
    get(/^\/subjects\/([^/]+)\/versions$/, async (request) =>
      (await versionsOf(request)).map(({ version }) => version),
    ),
    get(/^\/subjects\/([^/]+)\/versions\/(latest|-1|[1-9]\d*)$/, async (request) => {
      const number = Math.max(0, Number(request.params[1]) || 0);
      return (await versionsOf(request)).at(number - 1) ?? refuse(40402, 'Version not found.');
    }),
    post(/^\/subjects\/([^/]+)$/, async (request) => {
      const text = compactSchema(await schemaIn(request));
      return (await versionsOf(request)).find(({ schema }) => schema === text) ?? refuse(40403, 'Schema not found.');
    }),
    post(/^\/subjects\/([^/]+)\/versions$/, async (request) => {
      const subject = request.params[0]!;
      if (subject.length > SUBJECT_LENGTH_MAX) refuse(42208, `A subject may have ${SUBJECT_LENGTH_MAX} characters.`);
      return {
        id: await registry
          .register(subject, await schemaIn(request))
          .catch(ifRefused((message) => refuse(409, message))),
      };
    }),
    post(/^\/compatibility\/subjects\/([^/]+)\/versions(?:\/latest)?$/, async (request) =>
      registry.assertFits(request.params[0]!, await schemaIn(request)).then(
        () => ({ is_compatible: true }),
        ifRefused((message) => ({ is_compatible: false, messages: [message] })),
      ),
    ),
  ];
}
