# shellcheck shell=sh
# In a project's image, the entrypoint reads this first. It does what `invoke run` would, and ENV cannot.
# project/steps.sh calls these functions.

# set_variable NAME VALUE
set_variable() {
    printenv "$1" >/dev/null || export "$1=$2"
}

# lacks_variable NAME
lacks_variable() {
    printenv "$1" >/dev/null ||
        echo "dlstrata: The project sets $1, which may be a secret and so is not in the image. Give it with --env." >&2
}

# enter FOLDER COMMAND... A command that names its files from the project's top stays there.
enter() {
    [ "$PWD" = /work ] && [ -d "$1" ] || return 0
    for dlstrata_word; do
        [ ! -f "$dlstrata_word" ] || (cd "$1" && [ -e "$dlstrata_word" ]) || return 0
    done
    cd "$1" || exit
}

# is_unmounted PATH. Only the container's own files may be changed, and never a folder of the user's.
is_unmounted() {
    if [ -e "$1" ]; then
        [ "$(findmnt --noheadings --first-only --output TARGET --target "$1")" = / ]
    else
        is_unmounted "$(dirname "$1")"
    fi
}

# is_missing PATH. A setup command's layer has an empty folder or file wherever something was mounted.
is_missing() {
    [ -e "$1" ] || return 0
    [ -n "$(find "$1" -maxdepth 0 -empty)" ] && is_unmounted "$1" || return 1
    rm -df "$1" 2>/dev/null || true
}

# link PATH SOURCE
link() {
    [ -e "$2" ] && is_missing "$1" || return 0
    { is_unmounted "$1" && mkdir -p "$(dirname "$1")" && ln -sT "$2" "$1"; } 2>/dev/null || lacks_mount "$@"
}

# lacks_mount PATH SOURCE
lacks_mount() {
    [ -e "$2" ] && is_missing "$1" || return 0
    printf "dlstrata: The code takes %s to mean %s. Mount that there too, or use \`invoke run\`.\n" "$1" "$2" >&2
}

# Apptainer makes an empty variable of one that a setup command's layer unsets.
[ -n "${DLSTRATA_UMASK:-}" ] || unset DLSTRATA_UMASK

# `invoke run` passes the first, with settings of its own. A command that has begun has the second.
if [ -z "${DLSTRATA_UMASK:-}${DLSTRATA_PID:-}" ]; then
    case " ${1:-} ${2:-} " in
    ' verify '* | ' bench '* | ' info '* | ' --help '* | *-[cg]pu*' verify ' | *-[cg]pu*' bench ') ;;
    *)
        case " ${1:-} ${2:-} " in
        *' notebook '*) ;;
        *) set_variable MPLBACKEND agg ;;
        esac
        # shellcheck source=/dev/null
        . /opt/dlstrata/project/steps.sh
        ;;
    esac
fi
