import { z } from 'zod';
import type { Services } from '../ops/services.ts';
import { Select } from '../query/select/select.ts';
import { parseInput } from './http-error.ts';
import { QUERY_RESULT } from './response-schemas.ts';
import type { Route } from './routes.ts';

const single = z.union([z.string(), z.number(), z.boolean(), z.null()]);
const parameter = z.union([single, z.array(single)], 'it is not a text, a number, a boolean, null or a list of those');
export const SQL_AND_PARAMS = { sql: z.string(), params: z.array(parameter).optional() };

export function queryRoute(services: Services): Route {
  const bodySchema = z.strictObject({ ...SQL_AND_PARAMS, after: z.string().optional(), caller: z.string().optional() });
  return {
    method: 'POST',
    path: '/v1/query',
    summary: 'Run SQL over an index',
    needs: 'query',
    bodySchema,
    response: QUERY_RESULT,
    handle: async (request) => {
      const { sql, params, after, caller = request.caller } = parseInput(bodySchema, await request.body(), 'the body');
      const select = new Select(sql, params);
      return { rows: (await services.searcher(select.index).query(select, { after, caller }, request.signal)).rows };
    },
  };
}
