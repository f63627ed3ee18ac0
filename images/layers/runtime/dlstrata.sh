#!/bin/sh
# The entrypoint. Linked under a mode's name, it starts that mode.

# PID 1 ignores every signal that it has no handler for, so `docker stop` would not reach a plain script.
[ "$$" = 1 ] && exec /opt/conda/bin/tini -- "$0" "$@"

# A project's image holds what `invoke run` would pass.
# shellcheck source=/dev/null
[ ! -e /opt/dlstrata/project/project.sh ] || . /opt/dlstrata/project/project.sh

name=${0##*/}
[ "$name" = dlstrata ] || set -- "$name" "$@"
# -I and -S: the user's PYTHONPATH and working folder are for their code, not for ours.
exec /opt/dlstrata/bin/python3 -B -I -S -c 'import sys; sys.path.append("/opt/dlstrata/lib")
from dlstrata_runtime.entry import main; main(sys.argv[1:])' "$@"
