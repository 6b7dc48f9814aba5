name: stackprobe
version: ${VERSION}
arch: ${ARCH}
section: admin
priority: optional
maintainer: stackprobe <root@localhost>
license: Apache-2.0
description: |
  continuous profiler for Linux
  Shows where any process spent CPU, waited or leaked, at any past moment:
  as flame graphs, in a browser, and in Pyroscope or by OTLP.
contents:
  - { src: stackprobe, dst: /usr/lib/stackprobe, type: tree }
  - { src: ../lib/stackprobe/bin/stackprobe, dst: /usr/bin/stackprobe, type: symlink }
  - { src: stackprobe.service, dst: /usr/lib/systemd/system/stackprobe.service }
  - { src: stackprobe/share/stackprobe.1.gz, dst: /usr/share/man/man1/stackprobe.1.gz }
  - { src: stackprobe/share/stackprobe.bash, dst: /usr/share/bash-completion/completions/stackprobe }
  - { src: stackprobe/share/_stackprobe, dst: /usr/share/zsh/vendor-completions/_stackprobe, packager: deb }
  - { src: stackprobe/share/_stackprobe, dst: /usr/share/zsh/site-functions/_stackprobe, packager: rpm }
  - { src: stackprobe/licenses/README, dst: /usr/share/doc/stackprobe/copyright }
  - { src: changelog.gz, dst: /usr/share/doc/stackprobe/changelog.gz, packager: deb }
  - { src: package/lintian-overrides, dst: /usr/share/lintian/overrides/stackprobe, packager: deb }
scripts:
  postinstall: package/after-install.sh
  preremove: package/before-remove.sh
  postremove: package/after-remove.sh
overrides:
  deb:
    depends: [libc6 (>= 2.28)]
  rpm:
    depends: [glibc >= 2.28]
