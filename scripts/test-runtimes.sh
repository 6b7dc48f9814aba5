#!/bin/sh
# Tests every version of the named runtimes that conda-forge has, beside Debian's. They are kept in .cache/runtimes/.
set -eu
cache=${STACKPROBE_RUNTIMES:-$PWD/.cache/runtimes}

# Prints their paths, with colons between: versions PACKAGE PATH_IN_IT VERSION...
versions() {
  package=$1 inner=$2
  shift 2
  for version; do
    folder=$cache/$package-$version
    [ -e "$folder/$inner" ] || micromamba create -q -y -p "$folder" -c conda-forge "$package=$version" >&2
    echo "$folder/$inner"
  done | paste -sd:
}

[ $# -gt 0 ] || set -- node ruby php dotnet
files=test/lines/once.test.ts
for runtime; do
  case $runtime in
    node) STACKPROBE_TEST_NODES=$(versions nodejs bin/node 18 20 22 24 26) ;;
    ruby) STACKPROBE_TEST_RUBIES=ruby:$(versions ruby bin/ruby 3.1 3.2 3.3 3.4 4.0) ;;
    php) STACKPROBE_TEST_PHPS=php:$(versions php bin/php 7.4 8.0 8.1 8.5) ;;
    dotnet) STACKPROBE_TEST_DOTNETS=$(versions dotnet lib/dotnet/dotnet 8 9 10) ;;
    *) echo "$runtime is not one of node, ruby, php and dotnet" >&2 && exit 2 ;;
  esac
  files="$files $(echo test/"$runtime"/stacks.*.ts)"
done
export STACKPROBE_TEST_ALL=1 STACKPROBE_TEST_NODES STACKPROBE_TEST_RUBIES STACKPROBE_TEST_PHPS STACKPROBE_TEST_DOTNETS
# shellcheck disable=SC2086
exec sh scripts/test.sh $files
