#!/bin/sh
# Downloads the files that files.txt lists, and checks each one against its locked SHA-256.
# It needs only what a slim Debian has: apt's own downloader does the transfers.
set -eu
helper=/usr/lib/apt/apt-helper

fail() {
    echo "ERROR: $*" >&2
    exit 1
}

download() {
    rm -f "$2"
    "$helper" -qq -o APT::Sandbox::User=root -o Acquire::Retries=3 download-file "$1" "$2" </dev/null ||
        fail "Cannot download ${2##*/}. Check the network, or give --build-arg $3=ADDRESS."
}

# Prints the address of the file $2 in the index's page for the project $1.
on_the_index() {
    page=${PIP_INDEX_URL%/}/$1/
    download "$page" "/tmp/$1" PIP_INDEX_URL >&2
    link=$(grep -o 'href="[^"#]*' "/tmp/$1" | cut -c7- | sed 's/%2[bB]/+/g; s/&amp;/\&/g' | grep -F -m1 "$2") ||
        fail "The package index does not list $2. Give --build-arg PIP_INDEX_URL=ADDRESS."
    case $link in
        *://*) echo "$link" ;;
        /*) echo "$(echo "$page" | cut -d/ -f1-3)$link" ;;
        *) echo "$page$link" | sed -E ':again; s,/[^/]+/\.\./,/,; t again' ;;
    esac
}

debian() {
    # shellcheck disable=SC2016
    echo "${APT_MIRROR:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | head -1)}"
}

case "$CONDA_CHANNEL $PIP_INDEX_URL $APT_MIRROR" in
    *https://*)
        [ -s /etc/ssl/certs/ca-certificates.crt ] ||
            { apt-get -qq update && apt-get -qq install --yes --no-install-recommends ca-certificates >/dev/null; }
        ;;
esac

mkdir -p /stored
while read -r sha256 path source place; do
    file=${path##*/} stored=/stored/$sha256
    if [ ! -f "$stored" ]; then
        echo "$file"
        case $source in
            conda) download "${CONDA_CHANNEL%/}/$place/$file" "/tmp/$file" CONDA_CHANNEL ;;
            deb) mirror=$(debian) && download "${mirror%/}/$place/$file" "/tmp/$file" APT_MIRROR ;;
            pypi) link=$(on_the_index "$place" "$file") && download "$link" "/tmp/$file" PIP_INDEX_URL ;;
            *) cp "/supplied/$file" "/tmp/$file" ;;
        esac
        echo "$sha256  /tmp/$file" | sha256sum --check --status ||
            fail "$file does not match its locked SHA-256. Try again, or use another mirror."
        mv "/tmp/$file" "$stored"
    fi
    mkdir -p "/${path%/*}"
    ln "$stored" "/$path"
done < /files.txt

# A slim Debian has no bzip2, but apt reads it.
"$helper" cat-file /tools/micromamba-*.tar.bz2 | tar -x -C /tools --strip-components=1 bin/micromamba
rm /tools/micromamba-*
