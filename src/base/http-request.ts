/// <reference path="axios-adapter.d.ts" />
import type { Readable } from 'node:stream';
import type { AxiosRequestConfig, AxiosResponse } from 'axios';

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/**
 * Makes a request with axios's HTTP adapter, and gives any status with its body as a stream. The rest of axios would
 * cost the service 4 MB. Loopback is never reached through a proxy.
 */
export async function httpRequest(config: AxiosRequestConfig & { url: string }): Promise<AxiosResponse<Readable>> {
  const { default: send } = await import('axios/unsafe/adapters/http.js');
  const proxy = LOOPBACK.test(new URL(config.url).hostname) ? false : undefined;
  return send({ method: 'GET', ...config, proxy, responseType: 'stream', validateStatus: null });
}
