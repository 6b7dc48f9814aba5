#!/bin/sh
# This exports nothing, as a command under `stackprobe record` would inherit it.
stackprobe_bin=$(dirname "$(readlink -f "$0")")
exec "$stackprobe_bin/node" "${stackprobe_bin%/bin}/dist/cli/main.js" "$@"
