#!/bin/sh
# conda.sh FOLDER PREFIX: installs the conda packages listed in FOLDER, and keeps their licence files.
set -eu
folder=$1 prefix=$2
export MAMBA_ROOT_PREFIX=/tmp/mamba

verb=create
if [ -d "$prefix/conda-meta" ]; then
    verb=install
    # micromamba would call `pip inspect`, which an old pip lacks. This stage's copy is thrown away.
    rm -f "$prefix"/conda-meta/pip-[0-9]*.json
fi
/dlstrata-build/tools/micromamba "$verb" --quiet --yes --offline --no-rc --no-pyc \
    --prefix "$prefix" --file "$folder/conda.txt"

for licences in "$MAMBA_ROOT_PREFIX"/pkgs/*/info/licenses; do
    [ -d "$licences" ] || continue
    target=/usr/local/share/licenses/$(basename "${licences%/info/licenses}")
    mkdir -p "$target"
    cp -R "$licences/." "$target"
done
: > "$prefix/conda-meta/history"  # it holds the time of day
rm -rf "$MAMBA_ROOT_PREFIX" "$prefix/.messages.txt"
