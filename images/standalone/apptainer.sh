# shellcheck shell=sh disable=SC2154
# In a project's image, Apptainer reads this before it starts any command.

# `apptainer run` would evaluate its arguments in a shell.
export SINGULARITY_NO_EVAL=1

# It mounts the user's home, whose .theanorc `invoke run` would not read.
export THEANORC="${THEANORC:-/etc/theanorc}"

# `apptainer exec` would skip the entrypoint, and with it the mode and a part of the project's settings.
if [ "${__apptainer_cmd__:-}${__singularity_cmd__:-}" = exec ]; then
    case $1 in
    /opt/dlstrata/*) ;;
    *) set -- /opt/dlstrata/bin/dlstrata "$@" ;;
    esac
fi
