#!/bin/sh
# Runs in the image, which has a compiler and the API's header.
set -eu
cd /tmp
grep -oE '\bcu[A-Z][A-Za-z0-9_]+' /usr/local/cuda/include/cuda.h | sed 'p; s/$/_v2/' | sort -u |
    sed 's/.*/__attribute__((weak)) int &() { return 999; }/' > failing.c
gcc -shared -fPIC -Wl,-soname,libcuda.so.1 -o /out/libcuda.so.1 /samples/driver/libcuda.c failing.c
