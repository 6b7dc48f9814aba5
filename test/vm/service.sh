# Runs in the guest: the life of the service, as an operator would go through it.
set -eux
trap 'journalctl -u stackprobe --no-pager -o short-monotonic' EXIT

conf=/etc/stackprobe/stackprobe.conf
svgs=/var/log/gala-gopher/stacktrace
eventually() {
  for _ in $(seq 150); do "$@" 2>/dev/null && return; sleep 2; done
  return 1
}
property() { systemctl show --value --property "$1" stackprobe; }
logged() { journalctl -u stackprobe --no-pager "$@" | grep -q .; }
restarted() { [ "$(property NRestarts)" -gt 0 ] && [ "$(property SubState)" = running ]; }
watchdog_fed() { [ "$(property WatchdogTimestampMonotonic)" -gt "$ready_at" ]; }
aggregations() { cat $svgs/logs/stats-*.log | wc -l; }
aggregated() { [ "$(aggregations)" -ge "$1" ]; }
window_is_open() {
  for tree in /var/log/gala-gopher/flamegraph/oncpu/*/*.tree; do [ -e "${tree%.tree}.folded.gz" ] || return 0; done
  return 1
}
settings() {
  cat >$conf <<END
general = {
  aggregation_period = 5; period = ${4:-5}; sample_period = ${3:-50}; $1
  svg_dir = "$svgs"; log_dir = "$svgs/logs"; flame_dir = "/var/log/gala-gopher/flamegraph";
  pyroscope_server = "localhost:4040";
  # Emulation would take it over any budget, and leave too few samples to find one in the kernel.
  cpu_budget_percent = 0;
  # Naming Node's own frames takes minutes under emulation.
  whitelist_enable = true;
};
application = ( { comm = "busy-service"; } );
metrics = { listen = "127.0.0.1:9464"; };
$2
END
}

# Another user's program, in a folder that only that user may enter.
install -D -o nobody -m 700 busy-service /home/nobody/busy-service
chown nobody /home/nobody
chmod 700 /home/nobody

: starting takes far longer under emulation
mkdir /etc/systemd/system/stackprobe.service.d
printf '[Service]\nTimeoutSec=600\n' >/etc/systemd/system/stackprobe.service.d/slow.conf

: a first install writes the default settings and becomes ready
stackprobe install
[ "$(property SubState)" = running ]
[ "$(systemctl is-enabled stackprobe)" = enabled ]
grep -q aggregation_period $conf
systemd-analyze verify stackprobe.service

: a second keeps the settings, here with the folders of gala-gopher
settings '' ''
stackprobe install
grep -q gala-gopher $conf
ready_at=$(property WatchdogTimestampMonotonic)
systemd-run --quiet --unit shop --property CPUQuota=15% --uid nobody /home/nobody/busy-service
eventually grep -q serve_requests $svgs/oncpu/latest.svg
eventually sh -c "zcat /var/log/gala-gopher/flamegraph/oncpu/*/*.folded.gz | grep -q 'busy-service.*_\[k\]'"
[ -z "$(find /var/log/gala-gopher ! -type l -perm /007)" ]
[ "$(wget -qO- http://127.0.0.1:9464/healthz)" = ok ]
logged --priority warning..warning --quiet --grep 'cannot upload'
eventually watchdog_fed

: a good reload applies, and a bad one fails and changes nothing
pid=$(property MainPID)
settings 'thread_names = true;' 'flame_name = { offcpu = true; io = true; mem = true; };'
systemctl reload stackprobe
eventually grep -q Thread $svgs/oncpu/latest.svg
eventually grep -q busy-service $svgs/offcpu/latest.svg
cp $conf good.conf
settings '' '' 1
if systemctl reload stackprobe; then exit 1; fi
cp good.conf $conf
[ "$(property MainPID)" = "$pid" ]

: it carries on after the clock steps back
date -s '1 hour ago'
eventually logged --quiet --grep 'clock stepped'
rm $svgs/oncpu/latest.svg
eventually grep -q serve_requests $svgs/oncpu/latest.svg

: it comes back after kill -9, and closes the windows that were open
settings '' '' 50 600
systemctl reload stackprobe
eventually aggregated $(($(aggregations) + 4))
eventually window_is_open
kill -9 "$pid"
eventually restarted
eventually logged --quiet --grep 'left open'

: it stops cleanly, and uninstall keeps the data
systemctl stop stackprobe
[ "$(property Result) $(property ExecMainStatus)" = 'success 0' ]
stackprobe uninstall
[ ! -e /etc/systemd/system/stackprobe.service ]
[ -s $conf ]
[ -s $svgs/oncpu/latest.svg ]
