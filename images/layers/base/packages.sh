#!/bin/sh
# Lists an image's system, and then its packages: kind, name, version, architecture and licence.
set -eu
# shellcheck source=/dev/null
. /etc/os-release
printf '%s\t%s\n' "$ID" "${VERSION_ID:-unknown}"
if command -v dpkg-query >/dev/null; then
    dpkg-query --show --showformat '${Status} ${Package} ${Version} ${Architecture}\n' |
        while read -r _ _ state name version architecture; do
            [ "$state" = installed ] || continue
            licences=$(sed -n 's/^License: *\([^ ].*\)/\1/p' "/usr/share/doc/$name/copyright" 2>/dev/null |
                tr '\t' ' ' | sort -u | paste -sd ,)
            printf 'deb\t%s\t%s\t%s\t%s\n' "$name" "$version" "$architecture" "$licences"
        done
else
    rpm --query --all --queryformat 'rpm\t%{NAME}\t%{VERSION}-%{RELEASE}\t%{ARCH}\t%{LICENSE}\n'
fi
