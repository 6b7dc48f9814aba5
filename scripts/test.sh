#!/bin/sh
# Installs what the tests need, builds, and runs the given test files, or all of them.
set -eu
# shellcheck disable=SC2046
sh scripts/system-packages.sh $(sed 's/#.*//' test/debian-packages.txt)
sh scripts/dependencies.sh
# shellcheck disable=SC2046
[ $# -gt 0 ] || set -- $(find test -name '*.test.ts' | sort)
exec node --import tsx --test --test-concurrency=2 --test-reporter=spec "$@"
