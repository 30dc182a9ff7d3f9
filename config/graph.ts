import type { JoinConfig, PartConfig, SourceConfig } from './config.ts';

export function isStage(item: SourceConfig | PartConfig): item is JoinConfig {
  return item.kind === 'join';
}

export function holdsRows(source: SourceConfig): boolean {
  return source.kind === 'table' || (source.kind === 'join' && source.asTable !== undefined);
}
