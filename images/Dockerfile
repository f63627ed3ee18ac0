# One Dockerfile for every stack. `invoke build` lays out its context: this folder's layers/ and runtime/,
# the installer in tools/, and files/LAYER with that layer's locked packages and its layer.json.
#
# Each builder stage leaves one layer's files, with fixed times, in /dlstrata-build/out. The image copies
# these disjoint trees, so a layer's content does not depend on what lies under it. No step has a network.
#
# src/dlstrata/build/dockerfile.py replaces the comments in <angle brackets>.

ARG OS_IMAGE=dlstrata-os:bookworm
ARG BUILDER_IMAGE=${OS_IMAGE}

# Each names its builder stage, or `empty` to leave the layer out.
ARG CUDA_LAYER=cuda
ARG KERAS_LAYER=keras
ARG COMPILER_LAYER=compiler
ARG THEANO_LAYER=theano
ARG THEANO_CACHE_LAYER=theano-cache
ARG THEANO_GPU_CACHE_LAYER=empty
ARG COMPAT_LAYER=empty
ARG TENSORFLOW_LAYER=tensorflow
ARG BRIDGE_LAYER=empty
ARG CNTK_LAYER=cntk
ARG SYSTEM_LAYER=empty
ARG PACKAGES_LAYER=empty

# Python's own settings link an extension against the system's C library, which conda's compiler cannot.
ARG LDSHARED="gcc -pthread -shared -L/opt/conda/lib -Wl,-rpath=/opt/conda/lib"

# ---- Builder stages

FROM ${BUILDER_IMAGE} AS builder
# A base may name another user.
# hadolint ignore=DL3002
USER 0
WORKDIR /work
# Where nvidia is the engine's default runtime, a base's own value would give every step the cards.
ENV NVIDIA_VISIBLE_DEVICES=void

FROM builder AS empty
RUN mkdir -p /dlstrata-build/out

FROM builder AS python
# Bytecode is written once, by the step that fixes the files' times.
ENV LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0 PYTHONPATH=/dlstrata-build \
    PATH=/opt/conda/bin:/opt/dlstrata/bin:/usr/sbin:/usr/bin:/sbin:/bin
COPY tools /dlstrata-build/tools
COPY layers/common /dlstrata-build/layers/common
COPY layers/python /dlstrata-build/layers/python
RUN --mount=type=bind,source=files/python,target=/dlstrata-build/files/python \
    sh /dlstrata-build/layers/python/install.sh

FROM python AS cuda
RUN --mount=type=bind,source=files/cuda,target=/dlstrata-build/files/cuda \
    --mount=type=bind,source=layers/cuda,target=/dlstrata-build/layers/cuda \
    python3 -m layers.cuda.build /dlstrata-build/files/cuda

FROM python AS keras
RUN --mount=type=bind,source=files/keras,target=/dlstrata-build/files/keras \
    python3 -m layers.common.build /dlstrata-build/files/keras

FROM python AS compiler
RUN --mount=type=bind,source=files/compiler,target=/dlstrata-build/files/compiler \
    python3 -m layers.common.build /dlstrata-build/files/compiler

FROM python AS theano
RUN --mount=type=bind,source=files/theano,target=/dlstrata-build/files/theano \
    --mount=type=bind,source=layers/theano,target=/dlstrata-build/layers/theano \
    python3 -m layers.theano.build /dlstrata-build/files/theano install
RUN --mount=type=bind,source=files/theano,target=/dlstrata-build/files/theano \
    --mount=type=bind,source=layers/theano,target=/dlstrata-build/layers/theano \
    --mount=type=bind,from=compiler,source=/opt/conda,target=/dlstrata-build/toolchain \
    python3 -m layers.theano.build /dlstrata-build/files/theano finish

# Emptied here once, so that adding a package does not pay for it.
FROM compiler AS compiler-and-numpy
COPY --from=keras /dlstrata-build/out/ /
RUN rm -rf /dlstrata-build/out

FROM compiler-and-numpy AS theano-cache
COPY --from=theano /dlstrata-build/out/ /
RUN --mount=type=bind,source=files/theano-cache,target=/dlstrata-build/files/theano-cache \
    --mount=type=bind,source=layers/theano_cache,target=/dlstrata-build/layers/theano_cache \
    --mount=type=bind,source=runtime,target=/dlstrata-build/runtime \
    python3 -m layers.theano_cache.build /dlstrata-build/files/theano-cache /dlstrata-build/runtime

FROM theano-cache AS theano-gpu-cache
RUN --mount=type=bind,source=files/theano-gpu-cache,target=/dlstrata-build/files/theano-gpu-cache \
    --mount=type=bind,source=layers/theano,target=/dlstrata-build/layers/theano \
    --mount=type=bind,source=layers/theano_cache,target=/dlstrata-build/layers/theano_cache \
    --mount=type=bind,source=layers/theano_gpu_cache,target=/dlstrata-build/layers/theano_gpu_cache \
    --mount=type=bind,from=compiler,source=/opt/conda,target=/dlstrata-build/toolchain \
    --mount=type=bind,from=cuda,source=/dlstrata-build/out/usr/local,target=/usr/local \
    python3 -m layers.theano_gpu_cache.build /dlstrata-build/files/theano-gpu-cache

FROM python AS compat
RUN --mount=type=bind,source=files/compat,target=/dlstrata-build/files/compat \
    python3 -m layers.common.build /dlstrata-build/files/compat

FROM python AS tensorflow
RUN --mount=type=bind,source=files/tensorflow,target=/dlstrata-build/files/tensorflow \
    --mount=type=bind,from=compiler,source=/opt/conda,target=/dlstrata-build/toolchain \
    python3 -m layers.common.build /dlstrata-build/files/tensorflow

FROM python AS bridge
RUN --mount=type=bind,source=files/bridge,target=/dlstrata-build/files/bridge \
    --mount=type=bind,source=layers/bridge,target=/dlstrata-build/layers/bridge \
    --mount=type=bind,from=compiler,source=/opt/conda,target=/dlstrata-build/toolchain \
    python3 -m layers.bridge.build /dlstrata-build/files/bridge

FROM python AS cntk
RUN --mount=type=bind,source=files/cntk,target=/dlstrata-build/files/cntk \
    --mount=type=bind,from=compiler,source=/opt/conda,target=/dlstrata-build/toolchain \
    python3 -m layers.common.build /dlstrata-build/files/cntk

# <the stages of the extras>

FROM python AS system
RUN --mount=type=bind,source=files/system,target=/dlstrata-build/files/system \
    --mount=type=bind,source=layers/system,target=/dlstrata-build/layers/system \
    python3 -m layers.system.build /dlstrata-build/files/system

FROM ${SYSTEM_LAYER} AS chosen-system

# A source package may need a system package's headers.
FROM compiler-and-numpy AS toolchain
COPY --from=chosen-system /dlstrata-build/out/ /
ARG LDSHARED
ENV CC=gcc CXX=g++ LDSHARED=${LDSHARED}

# Each wheel has a stage of its own, so that it is cached by itself and no setup.py can alter another's.
# <the stages of the source packages>

FROM compiler-and-numpy AS packages
RUN --mount=type=bind,source=files/packages,target=/dlstrata-build/files/packages \
# <their wheels>
    --mount=type=bind,source=layers/packages,target=/dlstrata-build/layers/packages \
    python3 -m layers.packages.build /dlstrata-build/files/packages

FROM ${CUDA_LAYER} AS chosen-cuda
FROM ${KERAS_LAYER} AS chosen-keras
FROM ${COMPILER_LAYER} AS chosen-compiler
FROM ${THEANO_LAYER} AS chosen-theano
FROM ${THEANO_CACHE_LAYER} AS chosen-theano-cache
FROM ${THEANO_GPU_CACHE_LAYER} AS chosen-theano-gpu-cache
FROM ${COMPAT_LAYER} AS chosen-compat
FROM ${TENSORFLOW_LAYER} AS chosen-tensorflow
FROM ${BRIDGE_LAYER} AS chosen-bridge
FROM ${CNTK_LAYER} AS chosen-cntk
FROM ${PACKAGES_LAYER} AS chosen-packages

# ---- The image. What changes least comes first.

FROM ${OS_IMAGE} AS frameworks
# hadolint ignore=DL3002
USER 0
WORKDIR /
COPY --from=chosen-cuda /dlstrata-build/out/ /
COPY --from=python /dlstrata-build/out/ /
COPY --from=chosen-keras /dlstrata-build/out/ /
COPY --from=chosen-compiler /dlstrata-build/out/ /
COPY --from=chosen-theano /dlstrata-build/out/ /
COPY --from=chosen-compat /dlstrata-build/out/ /
COPY --from=chosen-tensorflow /dlstrata-build/out/ /
COPY --from=chosen-bridge /dlstrata-build/out/ /
COPY --from=chosen-cntk /dlstrata-build/out/ /
COPY --from=chosen-theano-cache /dlstrata-build/out/ /
COPY --from=chosen-theano-gpu-cache /dlstrata-build/out/ /
# <the layers of the extras>
COPY --from=chosen-system /dlstrata-build/out/ /
COPY --from=chosen-packages /dlstrata-build/out/ /

# The one builder that sees the other layers: it indexes their libraries for the loader.
FROM frameworks AS runtime
ENV LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1 PYTHONHASHSEED=0 PYTHONPATH=/dlstrata-build NVIDIA_VISIBLE_DEVICES=void
RUN --mount=type=bind,source=files/runtime,target=/dlstrata-build/files/runtime \
    --mount=type=bind,source=layers,target=/dlstrata-build/layers \
    --mount=type=bind,source=runtime,target=/dlstrata-build/runtime \
    /opt/dlstrata/bin/python3 -m layers.runtime.build /dlstrata-build/files/runtime

FROM frameworks AS image
COPY --from=runtime /dlstrata-build/out/ /
# Only now that the folder exists: made by WORKDIR, it would carry the time of day.
WORKDIR /work

# As in NVIDIA's images. /usr/local/nvidia is where nvidia-docker 1 and GKE mount the driver.
# A base keeps its own NVIDIA_REQUIRE_CUDA, which admits older drivers on data-centre cards.
ARG CUDA_VERSION
ARG CUDNN_VERSION
ARG VISIBLE_CARDS
ENV CUDA_VERSION=${CUDA_VERSION} \
    CUDNN_VERSION=${CUDNN_VERSION} \
    CUDA_HOME=/usr/local/cuda \
    NVIDIA_VISIBLE_DEVICES=${VISIBLE_CARDS} \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="${NVIDIA_REQUIRE_CUDA:-cuda>=${CUDA_VERSION}}" \
    PATH=/opt/conda/bin:/usr/local/nvidia/bin:/usr/local/cuda/bin:${PATH} \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64:/usr/local/cuda/lib64

# The driver's default JIT cache is too small for TensorFlow, which then compiles anew at each start.
# From Ampere on, float32 would silently mean TF32, which has three digits.
ARG THEANO_CPU
ARG THEANO_GPU
ARG THEANO_GPU_DNN
ENV CUDA_CACHE_MAXSIZE=4294967296 \
    NVIDIA_TF32_OVERRIDE=0 \
    LANG=C.UTF-8 \
    THEANO_FLAGS_CPU=${THEANO_CPU} \
    THEANO_FLAGS_GPU=${THEANO_GPU} \
    THEANO_FLAGS_GPU_DNN=${THEANO_GPU_DNN}

ARG LDSHARED
ENV CC=gcc CXX=g++ LDSHARED=${LDSHARED}

# Theano must write code and then run it. Under --read-only a tmpfs will not do: Docker mounts it noexec.
VOLUME /var/cache/dlstrata
ENTRYPOINT ["/opt/dlstrata/bin/dlstrata"]
CMD []

# Keep this last: `clean` and the up-to-date test tell our images from those built FROM them by it.
ARG INPUTS
LABEL dlstrata.inputs=${INPUTS}
