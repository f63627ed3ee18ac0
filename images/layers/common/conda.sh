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

for info in "$MAMBA_ROOT_PREFIX/pkgs/file$folder"/*/info; do
    package=${info%/info}
    target=/usr/local/share/licenses/${package##*/}
    mkdir -p "$target"
    cp "$info/about.json" "$target"  # it names the licence, even where the package has no file for it
    [ ! -d "$info/licenses" ] || cp -R "$info/licenses/." "$target"
    [ ! -f "$info/LICENSE.txt" ] || cp "$info/LICENSE.txt" "$target"
done
: > "$prefix/conda-meta/history"  # it holds the time of day
rm -rf "$MAMBA_ROOT_PREFIX" "$prefix/.messages.txt"
