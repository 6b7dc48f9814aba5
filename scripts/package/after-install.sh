#!/bin/sh
# dpkg gives `configure` and any earlier version; rpm gives how many versions there now are.
set -e
case "$1 ${2:-}" in
  'configure ' | '1 ') is_first=yes ;;
  configure* | [0-9]*) is_first= ;;
  *) exit 0 ;;
esac

# The package does not own the settings, so that neither an upgrade nor an earlier npm install has it ask about them.
if [ ! -e /etc/stackprobe/stackprobe.conf ]; then
  mkdir -p /etc/stackprobe
  cp /usr/lib/stackprobe/conf/stackprobe.conf /etc/stackprobe/stackprobe.conf
fi

may_start() {
  [ -d /run/systemd/system ] || return 1
  [ ! -x /usr/sbin/policy-rc.d ] || /usr/sbin/policy-rc.d stackprobe start || [ $? != 101 ]
}
start() {
  systemctl daemon-reload
  if [ -n "$is_first" ]; then
    /usr/lib/stackprobe/bin/stackprobe install
  elif systemctl is-enabled --quiet stackprobe; then
    systemctl restart stackprobe
  else
    systemctl try-restart stackprobe
  fi
}

if may_start; then
  start || echo 'stackprobe is installed, but its service did not start. "stackprobe doctor" says why.' >&2
elif [ -n "$is_first" ] && command -v systemctl >/dev/null; then
  systemctl enable --quiet stackprobe || true
fi
