#!/bin/sh
# With the nvcc extra, this is linked under the names of nvcc and of the C and C++ compilers.
exec /opt/dlstrata/bin/python3 -I -S -c 'import sys; sys.path.append("/opt/dlstrata/lib")
from dlstrata_runtime.commands.compilers import main; main(sys.argv[1], sys.argv[2:])' "${0##*/}" "$@"
