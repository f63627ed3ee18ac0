#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing. Their services stay off, now and after a boot.
set -euo pipefail
# shellcheck source=scripts/lib/common.sh
. "$(dirname "$0")/common.sh"

missing=()
for package; do
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null)" = installed ] ||
        missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0
if ! can_install; then
    say "Without root and apt, ${missing[*]} cannot be installed. Tests that lack a program are skipped."
    exit 0
fi

enabled_services() { find /etc/systemd -path '*.wants/*' 2>/dev/null | sort || true; }

# Debian's packages ask this program whether they may start a service. A machine's own one has the last word.
policy=/usr/sbin/policy-rc.d
if [ ! -e "$policy" ]; then
    trap 'rm -f "$policy"' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
fi
before=$(enabled_services)
apt_install "${missing[@]}"
comm -13 <(echo "$before") <(enabled_services) | xargs --no-run-if-empty --delimiter='\n' rm
