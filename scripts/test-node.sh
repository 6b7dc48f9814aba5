#!/bin/sh
# Runs tests on another major version of Node, which it keeps in .cache/: test-node.sh VERSION [FILE...]
# Without files, it runs those of the service, its uploads and metrics, and the viewer.
set -eu
version=$1
shift
folder=$PWD/.cache/node-$version
if [ ! -x "$folder/bin/node" ]; then
  rm -rf "$folder"
  if ! { command -v micromamba >/dev/null && micromamba create -q -y -p "$folder" -c conda-forge "nodejs=$version" >&2; }; then
    package=node-linux-$(node -p process.arch)
    npm install --prefix "$folder" --ignore-scripts --no-save "$package@$version" >&2
    ln -sfn "node_modules/$package/bin" "$folder/bin"
  fi
fi
[ $# -gt 0 ] || set -- test/agent/run.test.ts test/agent/outage.test.ts test/pyroscope/*.test.ts test/viewer/se*.test.ts
export PATH="$folder/bin:$PATH"
echo "Node $(node --version)" >&2
exec sh scripts/test.sh "$@"
