# package.sh sets the variables. Only the folders that are pmdaib's own are
# listed as trees, since rpm would claim every folder in one.
name: pmdaib
version: ${VERSION}
version_schema: none
arch: ${ARCH}
section: utils
priority: optional
maintainer: The pmdaib authors
license: MIT
description: |
  InfiniBand agent for Performance Co-Pilot
  Reads the counters of local ports or of a whole fabric, and replaces PCP's
  stock InfiniBand agent. Comes with tools to query, discover and report.

depends: [pcp]
conflicts: [pcp-pmda-infiniband]
replaces: [pcp-pmda-infiniband]

contents:
  - { src: "${STAGE}/usr/bin/pmdaib", dst: /usr/bin/pmdaib, expand: true }
  - { src: "${STAGE}/var/lib/pcp/pmdas/infiniband", dst: /var/lib/pcp/pmdas/infiniband, type: tree, expand: true }
  - { src: "${STAGE}/usr/share/doc/pmdaib", dst: /usr/share/doc/pmdaib, type: tree, expand: true }
  - { src: "${STAGE}/usr/share/man/man1/*", dst: /usr/share/man/man1/, expand: true }
  - { src: "${STAGE}/usr/share/selinux/packages/*", dst: /usr/share/selinux/packages/, expand: true }
  - { src: "${STAGE}/usr/share/bash-completion/completions/*", dst: /usr/share/bash-completion/completions/, expand: true }
  - { src: "${STAGE}/usr/share/fish/vendor_completions.d/*", dst: /usr/share/fish/vendor_completions.d/, expand: true }
  - { src: "${STAGE}/usr/share/zsh/site-functions/*", dst: /usr/share/zsh/site-functions/, expand: true, packager: rpm }
  - { src: "${STAGE}/usr/share/zsh/site-functions/*", dst: /usr/share/zsh/vendor-completions/, expand: true, packager: deb }

scripts:
  postinstall: packaging/hooks/postinstall.sh
  preremove: packaging/hooks/preremove.sh

rpm:
  buildhost: localhost
  scripts:
    posttrans: packaging/hooks/posttrans.sh
