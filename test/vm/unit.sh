# Runs in the guest: another user's programs, under the shipped unit. $part is `names`, for every source of
# names, or `kinds`. One emulated CPU cannot keep up with both at once.
set -eux
trap 'journalctl -u stackprobe --no-pager -o short-monotonic' EXIT
out=/var/log/stackprobe

mkdir -p /etc/stackprobe /etc/systemd/system/stackprobe.service.d /usr/lib/debug /home/nobody
printf '[Service]\nTimeoutSec=900\nWatchdogSec=900\n' >/etc/systemd/system/stackprobe.service.d/slow.conf
cat >/etc/stackprobe/stackprobe.conf <<END
# Naming Node's own frames takes minutes under emulation.
general = { aggregation_period = 60; period = 60; sample_period = 50; whitelist_enable = true; cpu_budget_percent = 0 };
flame_name = { $(for kind in $kinds; do echo "$kind = true;"; done) };
memleak = { max_calls_per_second = 0 };
application = ( { comm = "^(by-|leaks|dd$|java$|python)" } );
END
cp -a debug/. /usr/lib/debug
cp -a programs/. /home/nobody
chown -R nobody /home/nobody
chmod 700 /home/nobody
stackprobe install

run() {
  name=$1
  shift
  systemd-run --quiet --service-type exec --unit "$name" --uid nobody --working-directory /home/nobody -p PrivateTmp=yes -p CPUQuota=$quota "$@"
}
# Node takes long to start here, so the waiting looks at the store.
stored() { zcat $out/flamegraph/"$1"/*/*.folded.gz | grep -q "$2"; }
eventually() {
  for _ in $(seq 45); do "$@" 2>/dev/null && return; sleep 20; done
  return 1
}

names() {
  quota=4%
  for program in by-symtab by-build-id by-debuglink by-mini-debug by-deleted; do run $program /home/nobody/$program 1 1e9; done
  rm /home/nobody/by-deleted
  run by-map /home/nobody/by-perf-map 1e9
  run by-go sh -c 'while ./by-gopclntab; do :; done'
  for name in by_symtab by_build_id by_debuglink by_mini_debug by_deleted made_at_run_time 'cart).total'; do
    eventually stored oncpu $name
  done
  systemctl stop 'by-*'

  quota=20%
  run python python3.11 shop.py shares
  for kind in $kinds; do eventually stored $kind 'Cart.total .*_\[p\]'; done
  systemctl stop python
  quota=50%
  run java /usr/lib/jvm/java-17-openjdk-*/bin/java -cp classes demo.Deep 3600 30
  for kind in $kinds; do eventually stored $kind 'demo.Deep.work_\[j\]'; done
  systemctl stop java
}

kinds() {
  quota=4%
  # Attaching takes long under emulation, so it leaks anew every two minutes.
  run leaks sh -c 'while (sleep 60; echo; sleep 60) | ./leaks wait; do :; done'
  run dd sh -c 'while dd if=/dev/zero of=/var/tmp/file bs=4k count=5000 oflag=direct,sync; do :; done'
  eventually stored io '\]dd'
  systemctl stop dd
  eventually stored memleak leaks_every_way
  systemctl stop leaks
  stackprobe doctor >/work/out/doctor
}

$part
systemctl stop stackprobe
for kind in $kinds; do node /work/files/svg-names.cjs $out/stacktrace/$kind/*/*.svg >/work/out/$kind; done
journalctl -u stackprobe --no-pager --quiet --priority warning >/work/out/warnings
[ $part = kinds ] || exit 0

: a drop-in that blocks a call is reported by the service and by doctor
printf '[Service]\nRestrictSUIDSGID=yes\n' >/etc/systemd/system/stackprobe.service.d/strict.conf
echo 'general = { whitelist_enable = true }' >/etc/stackprobe/stackprobe.conf
stackprobe install
journalctl -u stackprobe --no-pager --grep 'openat2 is blocked'
stackprobe doctor >/work/out/strict-doctor
