// `PushRequest` of api/push/v1/push.proto in Pyroscope's source. It is the one way in which every version from 1.0 takes
// pprof with a `service_name` of our choosing.
import { labelsOfSeries } from './series.js';

export const PUSH = '/push.v1.PusherService/Push';
export const PUSH_HEADERS = { 'Content-Type': 'application/proto' };

/** One series with one gzipped pprof. The encoder loads when it is used, which by default is never. */
export async function pushRequestOf(series: string, pprof: Buffer): Promise<Buffer> {
  const { message, PbfWriter } = await import('../upload/protobuf.js');
  const out = new PbfWriter();
  message(out, 1, () => {
    for (const [name, value] of Object.entries(labelsOfSeries(series))) {
      message(out, 1, () => {
        out.writeStringField(1, name);
        out.writeStringField(2, value);
      });
    }
    message(out, 2, () => out.writeBytesField(1, pprof));
  });
  return Buffer.from(out.finish());
}
