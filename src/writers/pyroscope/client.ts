import { readFileSync } from 'node:fs';
import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { createRequire } from 'node:module';
import { unescape as unescapeUrl } from 'node:querystring';
import type { AxiosResponse, AxiosStatic } from 'axios';
import { codeOf, messageOf, UsageError } from '../../base/errors.js';
import { parseServerUrl } from '../../config/addresses.js';
import type { Settings } from '../../config/settings.js';
import type { Upload } from './spool.js';

/** Its CommonJS bundle takes megabytes less memory than its many ES modules. */
const axios: AxiosStatic = createRequire(import.meta.url)('axios');

const MAX_ANSWER_BYTES = 1 << 20;
const MAX_QUOTED_LENGTH = 200;
const MAX_REDIRECTS = 3;
/** Long enough for one aggregation's uploads to share a connection, and under most servers' own limit. */
const IDLE_CONNECTION_MS = 4000;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

export type Outcome =
  | { verdict: 'accepted' }
  /** The server will never take this upload. */
  | { verdict: 'refused'; problem: string }
  /** `failed` may be about this upload alone; `blocked` is about the way to the server, whatever is sent. */
  | { verdict: 'failed' | 'blocked'; problem: string; retryAfterMs?: number };

function readSetting(key: string, file: string): string {
  let text: string;
  try {
    text = readFileSync(file, 'utf8').trim();
  } catch (error) {
    throw new UsageError(`cannot read pyroscope.${key}: ${messageOf(error)}`);
  }
  if (!text) throw new UsageError(`pyroscope.${key} is empty: ${file}`);
  return text;
}

/** The header holds seconds or a date. */
function retryAfterMsOf(header: unknown): number | undefined {
  if (typeof header !== 'string') return undefined;
  const ms = /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return ms > 0 ? ms : undefined;
}

function outcomeOf({ status, headers }: AxiosResponse<string>, answer: string): Outcome {
  if (status >= 200 && status < 300) return { verdict: 'accepted' };
  const problem = `status ${status}${answer ? ` (${answer.replace(/\s+/g, ' ').slice(0, MAX_QUOTED_LENGTH)})` : ''}`;
  const blocked = (advice: string): Outcome => ({ verdict: 'blocked', problem: `${problem}; ${advice}` });
  if (status === 401 || status === 403) return blocked('check pyroscope.user, password_file, token_file and tenant');
  if (status === 400 && /HTTP request.* HTTPS/.test(answer)) return blocked('use an https:// URL');
  if (status < 400) return blocked('this redirect is not followed; set the URL that it leads to');
  // Older servers report a rate limit as 422, and newer ones the series limit, which outlasts any retry, as 429.
  const isPermanent = [400, 413, 415, 422].includes(status) && !/rate limit/i.test(answer);
  if (isPermanent || (status < 500 && /series limit/i.test(answer))) return { verdict: 'refused', problem };
  if (status < 500 && ![400, 408, 422, 429].includes(status)) return blocked("check the server's URL");
  return { verdict: 'failed', problem, retryAfterMs: retryAfterMsOf(headers['retry-after']) };
}

/** Posts uploads to one server. Nothing that it returns or throws holds a secret. */
export class PyroscopeClient {
  /** The server's URL, without credentials. */
  readonly address: string;
  private readonly url: URL;
  private readonly agent: HttpAgent;

  constructor(
    server: string,
    private readonly settings: Settings['pyroscope'],
  ) {
    const url = parseServerUrl(server);
    if (!url) throw new UsageError("Pyroscope's address must be host:port, or an http:// or https:// URL");
    this.url = url;
    this.address = url.origin + url.pathname.replace(/(\/ingest)?\/*$/, '');
    const ca = settings.ca_file && readSetting('ca_file', settings.ca_file);
    if (ca && !ca.includes('-----BEGIN ')) throw new UsageError(`pyroscope.ca_file is not PEM: ${settings.ca_file}`);
    const pooling = { keepAlive: true, timeout: IDLE_CONNECTION_MS };
    this.agent = url.protocol === 'https:' ? new HttpsAgent({ ...pooling, ca }) : new HttpAgent(pooling);
    this.credentials();
  }

  async post({ query, body }: Upload, signal: AbortSignal): Promise<Outcome> {
    try {
      const { authorization, secrets } = this.credentials();
      let target = new URL(`${this.address}/ingest?${query}`);
      for (let redirects = 0; ; redirects++) {
        const response = await this.request(target, body, authorization, signal);
        const moved = [307, 308].includes(response.status) && new URL(String(response.headers.location), target);
        if (moved && moved.origin === target.origin && redirects < MAX_REDIRECTS) {
          target = moved;
          continue;
        }
        const answer = secrets.reduce((text, secret) => text.replaceAll(secret, '***'), response.data.trim());
        return outcomeOf(response, answer);
      }
    } catch (error) {
      if (signal.aborted) return { verdict: 'failed', problem: 'no answer in time' };
      const advice = /CERT|SIGNATURE/.test(codeOf(error) ?? '') ? '; check the URL and pyroscope.ca_file' : '';
      return { verdict: 'blocked', problem: `${messageOf(error) || codeOf(error)}${advice}` };
    }
  }

  close(): void {
    this.agent.destroy();
  }

  private request(target: URL, body: Buffer, authorization: string | undefined, signal: AbortSignal) {
    return axios.post<string>(target.href, body, {
      headers: {
        'Content-Type': 'application/octet-stream',
        'User-Agent': 'stackprobe',
        'X-Scope-OrgID': this.settings.tenant,
        Authorization: authorization,
      },
      httpAgent: this.agent,
      httpsAgent: this.agent,
      proxy: LOOPBACK.test(target.hostname) ? false : undefined,
      maxRedirects: 0,
      maxContentLength: MAX_ANSWER_BYTES,
      responseType: 'text',
      validateStatus: null,
      signal,
    });
  }

  /** Read for every request, so that a rotated secret needs no reload. */
  private credentials(): { authorization?: string; secrets: string[] } {
    const { token_file, password_file } = this.settings;
    if (token_file) {
      const token = readSetting('token_file', token_file);
      if (!/^[!-~]+$/.test(token)) throw new UsageError(`pyroscope.token_file must hold only the token: ${token_file}`);
      return { authorization: `Bearer ${token}`, secrets: [token] };
    }
    const user = this.settings.user ?? unescapeUrl(this.url.username);
    if (!user) return { secrets: [] };
    const password = password_file ? readSetting('password_file', password_file) : unescapeUrl(this.url.password);
    const encoded = Buffer.from(`${user}:${password}`).toString('base64');
    return { authorization: `Basic ${encoded}`, secrets: [encoded, password || user] };
  }
}
