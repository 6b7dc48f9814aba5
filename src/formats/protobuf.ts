import { PbfWriter } from 'pbf';

export { PbfWriter };

export type Write = (out: PbfWriter) => void;

export function message(out: PbfWriter, field: number, write: Write): void {
  out.writeMessage(field, () => write(out), undefined);
}
