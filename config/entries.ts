import type { Parts } from './file-format.ts';
import type { Place } from './place.ts';

/** What the file has under one name of a section, once its format has been checked. */
export type SectionEntry<Section extends keyof Parts> = Parts[Section][string];

export interface PlacedEntry<Section extends keyof Parts> {
  readonly section: Section;
  readonly name: string;
  readonly entry: SectionEntry<Section>;
  readonly place: Place;
}
