#!/bin/sh
# A progress bar that many PyTorch projects copied asks for the terminal's size, and fails in a job without one.
if [ "$*" = size ] && [ ! -t 0 ]; then
    echo 24 80
    exit
fi
exec /bin/stty "$@"
