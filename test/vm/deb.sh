# Runs in a guest that has neither Node nor libbpf. With a folder `released`, that npm install comes first.
set -eux
trap 'journalctl -u stackprobe --no-pager -o short-monotonic' EXIT
conf=/etc/stackprobe/stackprobe.conf
svg=/var/log/stackprobe/stacktrace/oncpu/latest.svg
property() { systemctl show --value --property "$1" stackprobe; }
eventually() {
  for _ in $(seq 150); do "$@" 2>/dev/null && return; sleep 2; done
  return 1
}
if command -v node || ls /usr/lib/*/libbpf* /usr/lib/*/libdw*; then exit 1; fi

mkdir -p /etc/stackprobe /etc/systemd/system/stackprobe.service.d
printf '[Service]\nTimeoutSec=900\nWatchdogSec=900\n' >/etc/systemd/system/stackprobe.service.d/slow.conf
cat >$conf <<END
# Naming Node's own frames takes minutes under emulation.
general = { aggregation_period = 10; period = 10; sample_period = 50; whitelist_enable = true; cpu_budget_percent = 0;
  flame_dir = "/srv/profiles"; pyroscope_server = "localhost:4040" };
application = ( { comm = "^recursion" } );
END
cp $conf settings
systemd-run --quiet --unit shop --property CPUQuota=10% --uid nobody "$PWD/recursion" 5 1e9

if [ -d released ]; then
  : the first release runs, and leaves profiles and a spool
  cp libraries/* /usr/lib/
  ./node released/lib/node_modules/stackprobe/dist/cli/main.js install
  eventually grep -q recursion $svg
  rm /usr/lib/libbpf.so.1 /usr/lib/libelf.so.1 /usr/lib/libstdc++.so.6 $svg
  (cd /srv/profiles && sha256sum oncpu/*/*.folded.gz | head -1 && sha256sum pyroscope-spool/*.upload) >kept
fi

dpkg -i stackprobe.deb
[ "$(property SubState) $(systemctl is-enabled stackprobe)" = 'running enabled' ]
property FragmentPath | grep '/lib/systemd/system/'
readlink "/proc/$(property MainPID)/exe" | grep '^/usr/lib/stackprobe/'
cmp settings $conf
rm -f $svg
eventually grep -q __libc_start_main $svg
rm $svg
eventually cp $svg /work/out/latest.svg
# Under emulation, the first minute passes before any unwind table is built.
zcat "$(ls /srv/profiles/oncpu/*/*.folded.gz | tail -n 1)" >/work/out/stored.folded
stackprobe status
stackprobe render --lines -o /work/out/all.folded

if [ -d released ]; then
  (cd /srv/profiles && sha256sum --quiet -c /work/files/kept)
  : an upgrade restarts the service
  pid=$(property MainPID)
  dpkg -i stackprobe.deb
  [ "$(property SubState)" = running ]
  [ "$(property MainPID)" != "$pid" ]
  [ ! -e /etc/systemd/system/stackprobe.service ]
fi

dpkg -r stackprobe
if systemctl is-active stackprobe; then exit 1; fi
[ -s $conf ]
[ ! -e /usr/lib/stackprobe ]
dpkg -P stackprobe
[ ! -e $conf ]
[ -s $svg ]
