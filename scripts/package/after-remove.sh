#!/bin/sh
# The profiles always stay. After dpkg's `remove` the service stays enabled, for when the package comes back.
set -e
case $1 in remove | purge | 0) ;; *) exit 0 ;; esac
rm -rf /var/cache/stackprobe
if [ "$1" != remove ]; then
  rm -f /etc/systemd/system/multi-user.target.wants/stackprobe.service /etc/systemd/system/stackprobe.service.d/folders.conf
fi
if [ "$1" = purge ]; then rm -f /etc/stackprobe/stackprobe.conf; fi
if [ -d /run/systemd/system ]; then systemctl daemon-reload || true; fi
