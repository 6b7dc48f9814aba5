#!/bin/sh
# Installs the npm dependencies when they are missing or older than the lock file, then builds.
set -eu
if [ ! -f node_modules/.package-lock.json ] || [ -n "$(find package-lock.json -newer node_modules/.package-lock.json)" ]; then
  npm ci --include=dev --ignore-scripts >&2
fi
node scripts/build.js
