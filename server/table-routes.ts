import type { Pipeline } from '../pipeline/pipeline.ts';
import type { Route } from './routes.ts';

export function tableRoutes(_pipeline: Pipeline): Route[] {
  return [];
}
