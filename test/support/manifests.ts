import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { REPO } from './cli.js';

export const MANIFESTS = join(REPO, 'conf/daemonset.yaml');

/** The DaemonSet's template of a Pod, and its settings file. */
export function daemonSet() {
  const documents = parseAllDocuments(readFileSync(MANIFESTS, 'utf8')).map((document) => document.toJS());
  const ofKind = (wanted) => documents.find(({ kind }) => kind === wanted);
  return { template: ofKind('DaemonSet').spec.template, settings: ofKind('ConfigMap').data['stackprobe.conf'] };
}
