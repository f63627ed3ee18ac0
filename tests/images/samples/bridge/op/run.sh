#!/bin/sh
# Builds the op with the paths and the options of a machine of 2018, and runs it.
set -eu
here=$(dirname "$0")
cd /var/cache/dlstrata
/usr/local/cuda-9.0/bin/nvcc -std=c++11 -c "$here/kernel.cu" -o kernel.o -Xcompiler -fPIC \
    -gencode arch=compute_30,code=sm_30 -gencode arch=compute_61,code=sm_61
g++ -std=c++11 -shared -fPIC -D_GLIBCXX_USE_CXX11_ABI=0 "$here/op.cc" kernel.o -o op.so \
    -I /usr/local/lib/python2.7/dist-packages/tensorflow/include -L /usr/local/cuda-9.0/lib64 -lcudart \
    -ltensorflow_framework
python "$here/use.py"
