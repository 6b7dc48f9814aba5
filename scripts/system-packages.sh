#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu
if ! command -v apt-get >/dev/null; then
  echo "This is not a Debian system. If a step fails, install the equivalents of: $*" >&2
  exit 0
fi
missing=
for package; do
  dpkg-query -W -f='${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing="$missing $package"
done
[ -n "$missing" ] || exit 0
if [ "$(id -u)" != 0 ]; then
  echo "Missing system packages:$missing. Run this again with sudo to install them." >&2
  exit 0
fi
echo "Installing system packages:$missing" >&2
apt-get update -qq >&2 || echo "apt-get update failed; trying the package lists at hand." >&2
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing >&2
