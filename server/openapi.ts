import { z } from 'zod';
import type { ZodOpenApiContentObject, ZodOpenApiOperationObject, ZodOpenApiPathsObject } from 'zod-openapi';
import { packageVersion } from '../base/package-file.ts';
import { ERROR } from './response-schemas.ts';
import type { Route } from './routes.ts';

const PATH_PARAMETER = /:(\w+)/g;
const FAILURE = {
  id: 'failure',
  description: "A failure. The schema registry's own are in Confluent's form.",
  content: contentOf(ERROR),
};
const TOKEN = { type: 'http', scheme: 'bearer', description: 'Needed where the config has server.tokens.' } as const;

/** Each form is a schema of JSON, or another media type. */
function contentOf(...forms: (z.ZodType | string)[]): ZodOpenApiContentObject {
  return Object.fromEntries(
    forms.map((form) => (typeof form === 'string' ? [form, {}] : ['application/json', { schema: form }])),
  );
}

function operationOf(route: Route): ZodOpenApiOperationObject {
  const { summary, needs, query, headers, bodySchema, otherBodyTypes = [], response = z.unknown() } = route;
  const inPath = Object.fromEntries([...route.path.matchAll(PATH_PARAMETER)].map(([, name]) => [name, z.string()]));
  return {
    summary,
    security: needs === 'nothing' ? [] : [{ token: needs === 'token' ? [] : [needs] }],
    requestParams: { path: z.object(inPath), query: z.object(query), header: z.object(headers) },
    requestBody: bodySchema && { required: true, content: contentOf(bodySchema, ...otherBodyTypes) },
    responses: { 200: { description: 'Success', content: contentOf(response) }, default: FAILURE },
  };
}

async function documentOf(routes: readonly Route[]): Promise<object> {
  // Most processes are never asked for the document, so they never load this.
  const { createDocument } = await import('zod-openapi');
  const paths: ZodOpenApiPathsObject = {};
  for (const route of routes.filter(({ isUndocumented }) => !isUndocumented)) {
    const path = route.path.replace(PATH_PARAMETER, '{$1}');
    paths[path] = { ...paths[path], [route.method.toLowerCase()]: operationOf(route) };
  }
  const info = { title: 'Evert', version: packageVersion() };
  return createDocument({ openapi: '3.1.0', info, paths, components: { securitySchemes: { token: TOKEN } } });
}

export function openApiRoute(others: readonly Route[]): Route {
  const route: Route = {
    method: 'GET',
    path: '/v1/openapi.json',
    summary: 'This description',
    needs: 'nothing',
    handle: () => documentOf([...others, route]),
  };
  return route;
}
