#!/bin/sh
# dpkg gives `remove`; rpm gives 0, for the versions that will be left. An upgrade leaves the service running.
set -e
case $1 in remove | 0) ;; *) exit 0 ;; esac
if [ -d /run/systemd/system ]; then systemctl stop stackprobe || true; fi
