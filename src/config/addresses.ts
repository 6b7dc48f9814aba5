export interface ListenAddress {
  /** It is absent if the address stands for every interface. */
  host?: string;
  port: number;
}

/** Reads `HOST:PORT`, `[IPV6]:PORT`, `:PORT` (every interface) or `PORT` (loopback). Port 0 is any free one. */
export function parseListenAddress(text: string): ListenAddress | undefined {
  const match = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(text);
  if (!match || Number(match[3]) > 65535) return undefined;
  return { host: (match[1] ?? match[2] ?? '127.0.0.1') || undefined, port: Number(match[3]) };
}

/** Reads `host:port`, or an HTTP or HTTPS URL that may have a path prefix and credentials. */
export function parseServerUrl(text: string): URL | undefined {
  const hasScheme = /^[a-z][a-z\d+.-]*:\/\//i.test(text);
  const full = hasScheme ? text : `http://${text}`;
  if (/\s|^https?:?\/(?!\/)|^https?\/\//i.test(text) || !URL.canParse(full)) return undefined;
  const url = new URL(full);
  return ['http:', 'https:'].includes(url.protocol) && !url.search && !url.hash ? url : undefined;
}

/** Leaves out words such as `ima:enforcing`, which tell elfutils to check signatures. */
export const debuginfodWords = (text: string): string[] =>
  text.split(/\s+/).filter((word) => word !== '' && !word.startsWith('ima:'));

export const isDebuginfodUrl = (text: string): boolean =>
  /^file:\/\/(localhost)?\/[^?#]*$/.test(text) || (/^https?:\/\//.test(text) && !!parseServerUrl(text));

/**
 * A server's address as it may be shown. A lone user name is hidden too, since it is usually a token. So is all up to
 * the last `@`, as a password with a `/` in it passes for a port and a path.
 */
export function maskedUrl(text: string): string {
  return text.replace(/^((?:[a-z]+:\/\/)?(?:[^:/@]*:)?).*@/is, '$1***@');
}
