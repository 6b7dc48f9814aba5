#!/bin/sh
# The quick start: install what is missing, build, and profile the host for ten seconds.
set -eu
sh scripts/system-packages.sh libbpf1 libdw1
sh scripts/dependencies.sh
exec node dist/cli/main.js record --duration 10 "$@"
