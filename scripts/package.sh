#!/bin/sh
# Builds a .deb, an .rpm and a tarball for this machine's architecture, in packages/ or the folder given.
# It needs Debian 12, micromamba and a recent Go. What it downloads stays in .cache/package/.
set -eu
cache=${STACKPROBE_PACKAGE_CACHE:-$PWD/.cache/package}
for program in micromamba go; do
  command -v $program >/dev/null || { echo "Building the packages needs $program on the PATH." >&2 && exit 1; }
done
sh scripts/system-packages.sh libbpf1 binutils
sh scripts/dependencies.sh
# conda-forge's builds find each other by relative paths. The few absolute ones in them must be root's own.
[ -x "$cache/runtime/bin/node" ] || CONDA_OVERRIDE_GLIBC=2.28 micromamba create -q -y -p "$cache/runtime" \
  --relocate-prefix /usr/lib/stackprobe -c conda-forge nodejs=24 elfutils zstd liblzma >&2
[ -x "$cache/nfpm" ] || GOBIN=$cache go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
exec node --import tsx scripts/package/main.ts "$cache" "${1:-packages}"
