import { z } from 'zod';
import { packageVersion } from '../base/package-file.ts';
import { ERROR } from './response-schemas.ts';
import type { Route } from './routes.ts';

function contentOf(shape: z.ZodType | string = z.unknown()): object {
  if (typeof shape === 'string') return { [shape]: {} };
  const { $schema: _, ...schema } = z.toJSONSchema(shape);
  return { 'application/json': { schema } };
}

function operationOf({
  path,
  summary,
  needs,
  parameters = {},
  headers = {},
  bodySchema,
  otherBodyTypes = [],
  response,
}: Route): object {
  const inPath = [...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => ({
    name,
    in: 'path',
    required: true,
    schema: { type: 'string' },
  }));
  const inQuery = Object.entries(parameters).map(([name, { description, type = 'string', isRepeated }]) => {
    return { name, in: 'query', description, schema: isRepeated ? { type: 'array', items: { type } } : { type } };
  });
  const inHeaders = Object.entries(headers).map(([name, description]) => {
    return { name, in: 'header', description, schema: { type: 'string' } };
  });
  return {
    summary,
    security: needs === 'nothing' ? [] : [{ token: needs === 'token' ? [] : [needs] }],
    parameters: [...inPath, ...inQuery, ...inHeaders],
    requestBody: bodySchema && {
      required: true,
      content: Object.assign({}, ...[bodySchema, ...otherBodyTypes].map((one) => contentOf(one))),
    },
    responses: {
      200: { description: 'Success', content: contentOf(response) },
      default: { $ref: '#/components/responses/failure' },
    },
  };
}

export function openApiRoute(others: readonly Route[]): Route {
  const describe = async (): Promise<object> => {
    const paths: Record<string, object> = {};
    for (const one of [...others, route]) {
      if (!one.isUndocumented && !one.path.startsWith('/console'))
        paths[one.path] = { ...paths[one.path], [one.method.toLowerCase()]: operationOf(one) };
    }
    const version = packageVersion();
    const failure = {
      description: "A failure. The schema registry's own are in Confluent's form.",
      content: contentOf(ERROR),
    };
    const token = { type: 'http', scheme: 'bearer', description: 'Needed where the config has server.tokens.' };
    return {
      openapi: '3.1.0',
      info: { title: 'Evert', version },
      paths,
      components: { responses: { failure }, securitySchemes: { token } },
    };
  };
  const route: Route = {
    method: 'GET',
    path: '/v1/openapi.json',
    summary: 'This description',
    needs: 'nothing',
    handle: describe,
  };
  return route;
}
