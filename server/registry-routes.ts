// Serves the built-in schema registry on the routes that Confluent's serializers use.
import { z } from 'zod';
import { explain, hasCode } from '../base/errors.ts';
import { type BuiltInRegistry, compactSchema, type SubjectVersion } from '../schema/built-in-registry.ts';
import { withReferences } from '../schema/references.ts';
import { Schema } from '../schema/schema.ts';
import { HttpError } from './http-error.ts';
import type { Request, Route } from './routes.ts';

const SUBJECT_LENGTH_MAX = 255;
const SCHEMA_BODY = z.looseObject({ schema: z.string() });
const REFERENCES = z.array(z.object({ subject: z.string(), version: z.number() })).nullish();

/** Confluent's codes start with their HTTP status. */
function refuse(code: number, message: string): never {
  throw new HttpError(Number(String(code).slice(0, 3)), { error_code: code, message });
}

/** The registry keeps a schema with its references written out, so that it stands alone. */
async function schemaIn(request: Request, registry: BuiltInRegistry): Promise<Schema> {
  const { schema, schemaType = 'AVRO', references } = ((await request.body()) ?? {}) as Record<string, unknown>;
  if (schemaType !== 'AVRO' || typeof schema !== 'string')
    refuse(42201, 'The body must hold an Avro schema, as a string.');
  const listed = REFERENCES.safeParse(references);
  if (!listed.success) refuse(42201, 'Each reference must have a subject and a version.');
  const find = async (subject: string, version: number): Promise<SubjectVersion | undefined> =>
    (await registry.versions()).findLast((entry) => entry.subject === subject && [entry.version, -1].includes(version));
  try {
    return new Schema(await withReferences({ schema, references: listed.data ?? [] }, find));
  } catch (error) {
    if (!hasCode(error, 'BAD_SCHEMA')) throw error;
    return refuse(42201, explain(error));
  }
}

/** Makes a `catch` handler for a schema that the registry refuses. It rethrows any other error. */
function ifRefused<T>(answer: (message: string) => T): (error: unknown) => T {
  return (error) => {
    if (!hasCode(error, 'REGISTRY_REFUSED')) throw error;
    return answer(explain(error));
  };
}

export function registryRoutes(registry: BuiltInRegistry): Route[] {
  const versionsOf = async ({ params: { subject } }: Request): Promise<SubjectVersion[]> => {
    const versions = (await registry.versions()).filter((version) => version.subject === subject);
    return versions.length > 0 ? versions : refuse(40401, 'Subject not found.');
  };
  const route = (method: Route['method'], path: string, summary: string, handle: Route['handle']): Route => {
    return {
      method,
      path,
      summary: `Schema registry: ${summary}`,
      needs: 'token',
      bodySchema: method === 'POST' ? SCHEMA_BODY : undefined,
      handle,
    };
  };
  const compatibilityLevel = async (): Promise<object> => ({ compatibilityLevel: 'BACKWARD' });
  const fits = async (request: Request): Promise<object> =>
    registry.assertFits(request.params.subject!, await schemaIn(request, registry)).then(
      () => ({ is_compatible: true }),
      ifRefused((message) => ({ is_compatible: false, messages: [message] })),
    );
  const register = async (request: Request): Promise<object> => {
    const subject = request.params.subject!;
    if (subject.length > SUBJECT_LENGTH_MAX) refuse(42208, `A subject may have ${SUBJECT_LENGTH_MAX} characters.`);
    return {
      id: await registry
        .register(subject, await schemaIn(request, registry))
        .catch(ifRefused((message) => refuse(409, message))),
    };
  };
  return [
    route('GET', '/config', 'the level of compatibility', compatibilityLevel),
    route('GET', '/config/:subject', "a subject's level of compatibility", compatibilityLevel),
    route('GET', '/schemas/ids/:id', 'a schema', async ({ params: { id } }) => ({
      schema: (await registry.find(Number(id)))?.text ?? refuse(40403, 'Schema not found.'),
    })),
    route('GET', '/subjects', 'the subjects', async () => [
      ...new Set((await registry.versions()).map(({ subject }) => subject)),
    ]),
    route('GET', '/subjects/:subject/versions', "a subject's versions", async (request) =>
      (await versionsOf(request)).map(({ version }) => version),
    ),
    route('GET', '/subjects/:subject/versions/:version', 'one version, or the latest', async (request) => {
      const versions = await versionsOf(request);
      const wanted = request.params.version!;
      const found = ['latest', '-1'].includes(wanted)
        ? versions.at(-1)
        : versions.find(({ version }) => String(version) === wanted);
      return found ?? refuse(40402, 'Version not found.');
    }),
    route('POST', '/subjects/:subject', "find a schema among a subject's", async (request) => {
      const text = compactSchema(await schemaIn(request, registry));
      return (await versionsOf(request)).find(({ schema }) => schema === text) ?? refuse(40403, 'Schema not found.');
    }),
    { ...route('POST', '/subjects/:subject/versions', 'register a schema', register), needs: 'ingest' },
    route('POST', '/compatibility/subjects/:subject/versions', 'whether a schema fits', fits),
    route('POST', '/compatibility/subjects/:subject/versions/latest', 'whether a schema fits', fits),
  ];
}
