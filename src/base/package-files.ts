import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** The absolute path of a file that ships in the package. Each bundle is two folders deep in it, as this file is. */
export function packageFile(relativePath: string): string {
  return fileURLToPath(new URL(`../../${relativePath}`, import.meta.url));
}

let manifest: { version: string; description: string } | undefined;

export function packageManifest(): NonNullable<typeof manifest> {
  manifest ??= JSON.parse(readFileSync(packageFile('package.json'), 'utf8')) as NonNullable<typeof manifest>;
  return manifest;
}
