#!/bin/sh
# Runs the tests of real programs, and installs those programs.
set -eu
sh scripts/system-packages.sh linux-perf redis-server nginx-light wrk postgresql podman docker.io puma ruby-sinatra php8.2-fpm dokuwiki \
  apache2-bin libapache2-mod-php8.2 prometheus bpftrace rpm lintian mmdebstrap python3-flask \
  python3-psycopg2 python3-aiohttp libevent-dev php-slim tomcat10 tomcat10-examples
# This test wants no finding but those that it plants, and a busy test beside it would starve its services.
alone=test/programs/incidents.real.ts
status=0
# shellcheck disable=SC2046
sh scripts/test.sh $(find test/programs -name '*.real.ts' ! -path "$alone" | sort) || status=$?
sh scripts/test.sh "$alone"
exit "$status"
