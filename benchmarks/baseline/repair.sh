#!/bin/sh
# Without these the GPU wheels do not import, and Theano does not compile.
set -eu
tools=/opt/conda/bin/x86_64-conda-linux-gnu-
site=/opt/conda/lib/python3.6/site-packages
mkdir /opt/repair
cd /opt/repair
ln -s "${tools}g++" /opt/conda/bin/g++
ln -s /opt/conda/include/crypt.h /opt/conda/include/python3.6m/crypt.h
ln -s /opt/conda/lib/libmpi.so.40 libmpi.so.12
ln -s /opt/conda/lib/libmpi_cxx.so.40 libmpi_cxx.so.1

"${tools}nm" --dynamic --undefined-only "$site"/tensorflow/libtensorflow_framework.so \
    "$site"/tensorflow/python/_pywrap_tensorflow_internal.so "$site"/cntk/libs/libCntk.*.so > symbols
hollow() {
    grep -oE " U $2[A-Za-z0-9_]+" symbols | sort -u | sed 's/ U \(.*\)/int \1() { return 100; }/' > stub.c
    "${tools}gcc" -shared -fPIC -Wl,-soname,"$1" -Wl,--default-symver -o "$1" stub.c
}
hollow libcuda.so.1 'cu[A-Z]'
hollow libnvidia-ml.so.1 nvml
hollow libcufft.so.9.0 cufft
hollow libcusolver.so.9.0 cusolver
rm symbols stub.c
