#!/bin/sh
# The dlstrata GPU kit. `sh THIS_FILE --help` lists its options. An xz archive follows the last line.
set -eu

stop() {
    echo "dlstrata: $1" >&2
    exit 3
}

[ "$(uname -sm)" = "Linux x86_64" ] || stop "The kit is for x86-64 Linux, and this machine is $(uname -sm)."
case $PWD in *[!A-Za-z0-9/._+-]*)
    stop "The kit cannot run under $PWD. Start it in a folder whose path has no spaces or the like." ;;
esac

kit=$PWD/@FOLDER@
python=$kit/opt/conda/bin/python
[ -z "$(ls -A "$kit" 2>/dev/null)" ] || [ -e "$kit/id" ] ||
    stop "$kit is not a kit. Move it, or start in another folder."
{ mkdir -p "$kit" && touch "$kit/id"; } || stop "Start the kit in a folder that you can write."
# Jobs that start together take turns to prepare the folder. Some cluster filesystems have no locks.
exec 9>>"$kit/id"
flock 9 2>/dev/null || true
if [ "$(cat "$kit/id")" != @ID@ ]; then
    command -v xz >/dev/null || stop "The kit needs xz to unpack itself. Install it, or put it on PATH."
    : >"$kit/id"
    rm -rf "${kit:?}/opt" "${kit:?}/usr"
    tail -c @SIZE@ "$0" | tar -xJ --no-same-owner -C "$kit" ||
        stop "The kit did not unpack. Check that @MB@ MB are free here, and copy the file again."
    # Keras prints syntax warnings whenever it is imported with no bytecode.
    "$python" -I -S -m compileall "$kit/opt/dlstrata/private" >/dev/null 2>&1 || true
    echo @ID@ >"$kit/id"
fi
[ -x "$python" ] || stop "Programs cannot run from $PWD. Start the kit in another folder."
exec "$python" -I -m dlstrata_runtime.kit "$@"
