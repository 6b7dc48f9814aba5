import { readFileSync } from 'node:fs';
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { unescape as unescapeUrl } from 'node:querystring';
import type { Readable } from 'node:stream';
import { codeOf, messageOf, UsageError } from '../../base/errors.js';
import { httpRequest } from '../../base/http-request.js';
import { maskedUrl, parseServerUrl } from '../../config/addresses.js';
import type { Settings } from '../../config/settings.js';
import type { Outcome, Recipient } from './protocol.js';

const MAX_ANSWER_BYTES = 64 << 10;
/** The status has said nearly everything, so what follows it is not waited for long. */
const ANSWER_TIMEOUT_MS = 2000;
const MAX_QUOTED_LENGTH = 200;
const MAX_REDIRECTS = 3;
/** This is long enough for one aggregation's uploads to share a connection, and is under most servers' own limit. */
const IDLE_CONNECTION_MS = 4000;

/** The keys that every uploader's group of settings has. */
type ServerSettings = Pick<Settings['pyroscope'], 'tenant' | 'user' | 'password_file' | 'token_file' | 'ca_file'>;

export interface Request {
  /** The path follows the server's URL, and includes the query. */
  path: string;
  /** Without one, it is a GET. */
  body?: Buffer;
  headers?: Record<string, string>;
  signal: AbortSignal;
}

/** What a protocol makes of an answer, where that is not what its status usually means. */
export type Judge = (
  status: number,
  text: string,
  bytes: Buffer,
) => { verdict: 'refused' | 'failed' | 'blocked'; advice?: string } | undefined;

const WEB_PAGE: ReturnType<Judge> = {
  verdict: 'blocked',
  advice: "that is a web page; check the server's URL and the sign-in",
};

const wantsTls = (status: number, answer: string): boolean => status === 400 && /HTTP request.* HTTPS/.test(answer);

/** Whether an answer says that the URL or the credentials are wrong, so that no receiver has seen the upload. */
export const isAboutSettings = (status: number, answer: string): boolean =>
  [401, 403, 404, 405, 407].includes(status) || wantsTls(status, answer);

function readSetting(key: string, file: string): string {
  let text: string;
  try {
    text = readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new UsageError(`cannot read ${key}: ${messageOf(error)}`);
  }
  if (!text) throw new UsageError(`${key} is empty: ${file}`);
  return text;
}

/** Gives as much of a body as comes soon. Reading it to its end lets the connection be used again. */
async function startOf(body: Readable): Promise<Buffer> {
  const pieces: Buffer[] = [];
  const timeout = setTimeout(() => body.destroy(), ANSWER_TIMEOUT_MS);
  try {
    let bytes = 0;
    for await (const piece of body as AsyncIterable<Buffer>) {
      pieces.push(piece);
      bytes += piece.length;
      if (bytes >= MAX_ANSWER_BYTES) break;
    }
  } catch {
    // The status stands, however the body ends.
  }
  clearTimeout(timeout);
  return Buffer.concat(pieces);
}

/** The header holds seconds or a date. */
function retryAfterMsOf(header: unknown): number | undefined {
  if (typeof header !== 'string') return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : undefined;
}

/** Makes requests to one server. Nothing that it returns or throws holds a secret. */
export class HttpClient {
  /** The server's URL, without credentials or the path that uploads go to. */
  readonly address: string;
  private readonly base: string;
  private readonly url: URL;
  private readonly agent: HttpAgent;

  /** Throws if a file with a secret or a CA cannot be read. */
  constructor(
    server: string,
    private readonly uploadPaths: string[],
    private readonly group: string,
    private readonly settings: ServerSettings,
  ) {
    const url = parseServerUrl(server);
    if (!url) throw new UsageError(`${group}.url must be host:port, or an http:// or https:// URL`);
    this.url = url;
    const path = url.pathname.replace(/\/*$/, '');
    const ending = uploadPaths.find((uploadPath) => path.endsWith(uploadPath)) ?? '';
    this.base = url.origin + path.slice(0, path.length - ending.length);
    this.address = maskedUrl(this.base);
    const ca = settings.ca_file && readSetting(`${group}.ca_file`, settings.ca_file);
    if (ca && !ca.includes('-----BEGIN ')) throw new UsageError(`${group}.ca_file is not PEM: ${settings.ca_file}`);
    const pooling = { keepAlive: true, timeout: IDLE_CONNECTION_MS };
    this.agent = url.protocol === 'https:' ? new HttpsAgent({ ...pooling, ca }) : new HttpAgent(pooling);
    this.credentials();
  }

  get recipient(): Recipient {
    const { tenant, user } = this.settings;
    // A user without a password is a token.
    return { address: this.address, tenant, user: user ?? (this.url.password ? this.url.username : undefined) };
  }

  /** `judge` sees every answer, also those that succeed. */
  async ask(request: Request, judge: Judge): Promise<Outcome> {
    const { path, signal } = request;
    try {
      const { authorization, secrets } = this.credentials();
      let target = new URL(this.base + path);
      for (let redirects = 0; ; redirects++) {
        const { status, headers, data } = await this.request(target, request, authorization);
        const bytes = await startOf(data);
        const answer = secrets.reduce((text, secret) => text.replaceAll(secret, '***'), String(bytes)).trim();
        const moved = redirects < MAX_REDIRECTS && this.redirectOf(status, headers.location, target);
        if (!moved) {
          const isWebPage = status < 300 && /html/i.test(String(headers['content-type'])) && answer !== '';
          const special = isWebPage ? WEB_PAGE : judge(status, answer, bytes);
          return this.outcomeOf(status, answer, retryAfterMsOf(headers['retry-after']), special);
        }
        target = moved;
      }
    } catch (error) {
      if (signal.aborted) return { verdict: 'failed', problem: 'no answer in time' };
      const advice = /CERT|SIGNATURE/.test(codeOf(error) ?? '') ? `; check the URL and ${this.group}.ca_file` : '';
      return { verdict: 'blocked', problem: `${messageOf(error) || codeOf(error)}${advice}` };
    }
  }

  close(): void {
    this.agent.destroy();
  }

  /** Only a redirect to the same server's upload path is followed. Any other may lead to a sign-in page, which answers 200. */
  private redirectOf(status: number, location: unknown, from: URL): URL | undefined {
    if (![307, 308].includes(status) || typeof location !== 'string' || !URL.canParse(location, from.href))
      return undefined;
    const to = new URL(location, from);
    const isUploadPath = this.uploadPaths.some((path) => to.pathname.replace(/\/$/, '').endsWith(path));
    return to.origin === from.origin && isUploadPath ? to : undefined;
  }

  private outcomeOf(
    status: number,
    answer: string,
    retryAfterMs: number | undefined,
    special: ReturnType<Judge>,
  ): Outcome {
    const quoted = answer ? ` (${answer.replace(/\s+/g, ' ').slice(0, MAX_QUOTED_LENGTH)})` : '';
    const outcome = (verdict: 'refused' | 'failed' | 'blocked', advice?: string): Outcome => ({
      verdict,
      problem: `status ${status}${quoted}${advice ? `; ${advice}` : ''}`,
      retryAfterMs,
    });
    if (special) return outcome(special.verdict, special.advice);
    if (status >= 200 && status < 300) return { verdict: 'accepted' };
    if (status < 400) return outcome('blocked', 'this redirect is not followed; set the URL that it leads to');
    if (status === 401 || status === 403) {
      return outcome('blocked', `check ${this.group}.user, password_file, token_file and tenant`);
    }
    if (wantsTls(status, answer)) return outcome('blocked', 'use an https:// URL');
    if ([400, 413, 415, 422].includes(status)) return outcome('refused');
    return status >= 500 || [408, 429, 499].includes(status)
      ? outcome('failed')
      : outcome('blocked', "check the server's URL");
  }

  private request(target: URL, { body, headers, signal }: Request, authorization: string | undefined) {
    return httpRequest({
      url: target.href,
      method: body ? 'POST' : 'GET',
      data: body,
      headers: {
        'Accept-Encoding': 'identity',
        'Content-Type': 'application/octet-stream',
        'User-Agent': 'stackprobe',
        'X-Scope-OrgID': this.settings.tenant,
        Authorization: authorization,
        ...headers,
      },
      httpAgent: this.agent,
      httpsAgent: this.agent,
      maxRedirects: 0,
      decompress: false,
      signal,
    });
  }

  /** Read for every request, so that a rotated secret needs no reload. */
  private credentials(): { authorization?: string; secrets: string[] } {
    const { token_file, password_file } = this.settings;
    if (token_file) {
      const token = readSetting(`${this.group}.token_file`, token_file);
      if (!/^[!-~]+$/.test(token))
        throw new UsageError(`${this.group}.token_file must hold only the token: ${token_file}`);
      return { authorization: `Bearer ${token}`, secrets: [token] };
    }
    const user = this.settings.user ?? unescapeUrl(this.url.username);
    if (!user) return { secrets: [] };
    const password = password_file
      ? readSetting(`${this.group}.password_file`, password_file)
      : unescapeUrl(this.url.password);
    const encoded = Buffer.from(`${user}:${password}`).toString('base64');
    return { authorization: `Basic ${encoded}`, secrets: [encoded, password || user] };
  }
}
