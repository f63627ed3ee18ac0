#!/bin/bash
# Builds the emulated GPU's libraries in /out. It runs in an image, and uses that image's compiler and headers.
set -euo pipefail
here=$(dirname "$0")
cuda=/usr/local/cuda
cd "$(mktemp -d)"

# Every function that needs a card and is not emulated names itself in the log, and fails with this status.
failing() {
    echo '#include "common.h"'
    sort -u | sed "s/.*/extern \"C\" __attribute__((weak)) int missing_&() __asm__(\"&\"); int missing_&() { return missing(\"&\", $1); }/"
}

driver_functions() { grep -oE '\bcu[A-Z]\w+' $cuda/include/cuda.h | sed 'p; s/$/_v2/'; }

# These take a handle but need no card, so the real cuDNN describes RNNs and lays out their weights.
on_the_host='^cudnn(.etRNN(Descriptor|ProjectionLayers)|GetRNN(ParamsSize|LinLayer|Weight))'

library_functions() {
    cat $cuda/include/cudnn*.h | tr '\n' ' ' | grep -oE 'cudnn\w+ *\( *(const )?cudnnHandle_t' | grep -oE '^\w+' |
        grep -vE "$on_the_host"
    x86_64-conda-linux-gnu-nm -D --defined-only $cuda/lib64/lib{cublas,cudart,curand,cufft,cusolver}.so |
        grep -oP ' T \K(__)?cu(blas|da|rand|fft|solver)[A-Z]\w+' | grep -v GetProperty
}

driver_functions | failing CUDA_ERROR_NOT_SUPPORTED >missing_driver.cpp
library_functions | failing 1 >missing_libraries.cpp

compile=(g++ -std=c++14 -fPIC -mf16c -Wall -Wno-deprecated-declarations -U_FORTIFY_SOURCE -I"$here" -isystem "$cuda/include"
    -DRUNTIME_VERSION=$((${CUDA_VERSION%.*} * 1000 + ${CUDA_VERSION#*.} * 10)))
"${compile[@]}" -c missing_*.cpp
printf '%s\n' "$here"/{driver/*,libraries/*,nvml}.cpp | xargs -n 1 -P "$(nproc)" "${compile[@]}" -O2 -c

# The libraries enter processes that have a C++ library of their own, so they keep theirs to themselves.
link() {
    g++ -shared -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,-Bsymbolic,-soname,"$1" \
        -Wl,--version-script=exports -o "/out/$1" "${@:2}" -ldl -lpthread
}
objects() { basename -a -s .cpp "$here/$1"/*.cpp | sed 's/$/.o/'; }

# Puts a counter in front of each function of these objects. The first argument names the object to write.
count() {
    x86_64-conda-linux-gnu-nm --defined-only "${@:2}" | grep -oP ' [Ti] \Kcu\w+$' >"$1.names"
    sed 's/.*/& emulated_&/' "$1.names" >"$1.renamed"
    for object in "${@:2}"; do x86_64-conda-linux-gnu-objcopy --redefine-syms="$1.renamed" "$object"; done
    awk -f "$here/count.awk" "$1.names" | g++ -c -x assembler -o "$1" -
}

echo '{ global: cu*; emu_*; nvml*; __cuda*; dlsym; __gmon_start__; local: *; };' >exports
mapfile -t driver < <(objects driver)
mapfile -t libraries < <(objects libraries)
count count_driver.o "${driver[@]}"
count count_libraries.o "${libraries[@]}"
link libcuda.so.1 "${driver[@]}" count_driver.o missing_driver.o
link libemulated.so "${libraries[@]}" count_libraries.o missing_libraries.o
link libnvidia-ml.so.1 nvml.o
