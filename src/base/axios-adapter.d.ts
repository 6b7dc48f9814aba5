declare module 'axios/unsafe/adapters/http.js' {
  import type { AxiosRequestConfig, AxiosResponse } from 'axios';

  export default function send<Body>(config: AxiosRequestConfig): Promise<AxiosResponse<Body>>;
}
