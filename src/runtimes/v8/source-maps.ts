import { SourceMap, type SourceMapPayload } from 'node:module';
import { dirname, isAbsolute, resolve } from 'node:path';
import { unescape as unescapeUrl } from 'node:querystring';
import type { TargetFiles } from '../runtime.js';

export const MAX_SOURCE_MAP_BYTES = 32 << 20;
/** Node decodes these to about 20 times their size. */
const MAX_MAPPINGS_CHARACTERS = 4 << 20;
const INLINE = /^data:[^,]*;base64,/;

/** Lines and columns count from 1. */
export interface Place {
  file: string;
  line: number;
  column: number;
}

export const pathOfUrl = (url: string): string => (url.startsWith('file://') ? unescapeUrl(url.slice(7)) : url);

/** Gives the place in the original source, where a script's map can be read and has one. */
export function sourceMapAt(url: string, scriptPath: string, files?: TargetFiles): (place: Place) => Place | undefined {
  const isInline = INLINE.test(url);
  const path = isInline ? scriptPath : resolve('/', dirname(scriptPath), pathOfUrl(url));
  const isLocal = isAbsolute(scriptPath) && !/^https?:/.test(url);
  const bytes = isInline
    ? Buffer.from(url.replace(INLINE, ''), 'base64')
    : isLocal && files?.(path, MAX_SOURCE_MAP_BYTES);
  try {
    const { mappings, sources, sourceRoot } = JSON.parse(String(bytes)) as SourceMapPayload;
    if (mappings.length > MAX_MAPPINGS_CHARACTERS) return () => undefined;
    const paths = sources.map(
      (source) =>
        source &&
        resolve('/', dirname(path), pathOfUrl(sourceRoot ? `${sourceRoot.replace(/\/$/, '')}/${source}` : source)),
    );
    const map = new SourceMap({
      version: 3,
      file: '',
      sourceRoot: '',
      names: [],
      sourcesContent: [],
      mappings,
      sources: paths,
    });
    return ({ line, column }) => {
      const entry = map.findEntry(line - 1, column - 1);
      if (!('originalSource' in entry) || entry.generatedLine !== line - 1 || !entry.originalSource) return undefined;
      return { file: entry.originalSource, line: entry.originalLine + 1, column: entry.originalColumn + 1 };
    };
  } catch {
    return () => undefined;
  }
}
