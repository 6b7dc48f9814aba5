// The manifests against a real API server, and the alert rules under promtool.
import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { parse } from 'yaml';
import { REPO, scratch, start, until } from '../support/cli.js';
import { MANIFESTS } from '../support/manifests.js';
import { needsPrograms } from '../support/requirements.js';
import { background, freePort } from '../support/servers.js';

test('a real API server takes the manifests', needsPrograms('etcd', 'kube-apiserver', 'kubectl'), async (t) => {
  const [cwd, port] = [scratch(), await freePort()];
  const [store, peers] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  execFileSync('openssl', ['genrsa', '-out', 'key'], { cwd, stdio: 'pipe' });
  writeFileSync(join(cwd, 'tokens'), 'token,admin,1,system:masters\n');
  const server = `kube-apiserver --etcd-servers=${store} --bind-address=127.0.0.1 --secure-port=${port} --cert-dir=.
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens --service-account-issuer=https://test
    --service-account-key-file=key --service-account-signing-key-file=key --service-cluster-ip-range=10.0.0.0/24`;
  const { child } = start(server.split(/\s+/), { cwd });
  t.after(() => child.kill('SIGKILL'));
  background(
    t,
    ['etcd', `--listen-client-urls=${store}`, `--advertise-client-urls=${store}`, `--listen-peer-urls=${peers}`],
    { cwd },
  );
  const client = [
    `--server=https://127.0.0.1:${port}`,
    '--certificate-authority=apiserver.crt',
    '--token=token',
    '--cache-dir=cache',
  ];
  const kubectl = (...args) => start(['kubectl', ...client, ...args], { cwd }).done;
  await until('the API server', async () => (await kubectl('get', '--raw', '/readyz')).status === 0, 120_000);
  const { status, stdout, stderr } = await kubectl('apply', '--validate=strict', '-f', MANIFESTS);
  assert.equal(status, 0, stderr);
  assert.match(stdout, /daemonset\.apps\/stackprobe created/);
  assert.doesNotMatch(stderr, /deprecated/);
  t.diagnostic(stderr);
});

const RULES = join(REPO, 'conf/alerts.yaml');
/** A step is a minute. */
const [RISING, FLAT] = ['0+60x180', '0x180'];
const HEALTHY = {
  'up{job="stackprobe"}': '1x180',
  'process_start_time_seconds{job="stackprobe"}': FLAT,
  stackprobe_last_aggregation_timestamp_seconds: RISING,
  stackprobe_weight_total: RISING,
  'stackprobe_lost_weight_total{cause="stacks_full"}': FLAT,
  'stackprobe_cut_weight_total{cause="no_rule"}': '0+30x180',
  stackprobe_grafted_weight_total: '0+29x180',
  stackprobe_sampling_slowdown: '1x180',
  stackprobe_writer_failures_total: '3x180',
  stackprobe_spool_uploads: '2x180',
  stackprobe_uploads_total: RISING,
  stackprobe_otlp_uploads_dropped_total: FLAT,
};
const FAULTS = {
  StackprobeDown: { 'up{job="stackprobe"}': FLAT },
  StackprobeNotCapturing: { stackprobe_last_aggregation_timestamp_seconds: FLAT },
  StackprobeRestarting: { 'process_start_time_seconds{job="stackprobe"}': RISING },
  StackprobeLosingStacks: { 'stackprobe_lost_weight_total{cause="stacks_full"}': '0+2x180' },
  StackprobeCuttingStacks: { stackprobe_grafted_weight_total: FLAT },
  StackprobeOverBudget: { stackprobe_sampling_slowdown: '4x180' },
  StackprobeCannotWrite: { stackprobe_writer_failures_total: RISING },
  StackprobeUploadsStuck: { stackprobe_uploads_total: FLAT },
  StackprobeDroppingUploads: { stackprobe_otlp_uploads_dropped_total: RISING },
};

test('each fault fires its own alert alone, and a healthy host none', needsPrograms('promtool'), () => {
  assert.deepEqual(
    parse(readFileSync(RULES, 'utf8')).groups[0].rules.map(({ alert }) => alert),
    Object.keys(FAULTS),
  );
  const tests = [[undefined, {}], ...Object.entries(FAULTS)].map(([alert, fault]) => ({
    interval: '1m',
    input_series: Object.entries({ ...HEALTHY, ...fault }).map(([series, values]) => ({ series, values })),
    promql_expr_test: [
      {
        expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
        eval_time: '150m',
        exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
      },
    ],
  }));
  const path = join(scratch(), 'tests.yaml');
  writeFileSync(path, JSON.stringify({ rule_files: [RULES], tests }));
  const { status, stdout, stderr } = spawnSync('promtool', ['test', 'rules', path], { encoding: 'utf8' });
  assert.equal(status, 0, stdout + stderr);
});
