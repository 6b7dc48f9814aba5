#!/bin/sh
# Runs the given tests in QEMU, or all of them. The first run downloads the guests into .cache/vm/.
set -eu
sh scripts/system-packages.sh qemu-system-x86 qemu-system-arm mmdebstrap e2fsprogs cpio buildah xz-utils gcc libc6-dev golang-go default-jdk-headless
case $(uname -m) in x86_64) other=aarch64 ;; *) other=x86-64 ;; esac
sh scripts/system-packages.sh g++ "g++-$other-linux-gnu"
sh scripts/dependencies.sh
[ $# -gt 0 ] || set -- test/vm/*.vm.ts
exec node --import tsx --test --test-concurrency=1 --test-reporter=spec "$@"
