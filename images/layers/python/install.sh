#!/bin/sh
# The first stage, and the only one in shell: there is no Python yet.
set -eu
files=/dlstrata-build/files/python

find /opt /usr/local > /tmp/before
sh /dlstrata-build/layers/common/conda.sh "$files" /opt/conda
controller=/opt/conda
if [ -d "$files/controller" ]; then
    controller=/opt/dlstrata/controller
    sh /dlstrata-build/layers/common/conda.sh "$files/controller" "$controller"
fi
mkdir -p /opt/dlstrata/bin
ln -s "$controller/bin/python3" /opt/dlstrata/bin/python3
python3 -m layers.python.build "$files" /tmp/before
