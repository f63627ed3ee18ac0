# A stand-in for nvidia/cuda:X-cudnnY-devel: real libraries, taken from one of our images, in NVIDIA's layout.
ARG SOURCE
FROM ${SOURCE} AS source
RUN set -e; root=/out$(readlink -f /usr/local/cuda); target=$root/targets/x86_64-linux; \
    mkdir -p "$target" /out/usr/include /out/usr/lib/x86_64-linux-gnu /out/etc/ld.so.conf.d; \
    cp -a /usr/local/cuda/lib /usr/local/cuda/include "$target"; \
    mv "$target"/lib/libcudnn* /out/usr/lib/x86_64-linux-gnu; \
    mv "$target"/include/cudnn* /out/usr/include; \
    ln -s targets/x86_64-linux/lib "$root/lib64"; \
    ln -s targets/x86_64-linux/include "$root/include"; \
    ln -s "${root##*/}" /out/usr/local/cuda; \
    echo /usr/local/cuda/targets/x86_64-linux/lib > /out/etc/ld.so.conf.d/cuda.conf

FROM dlstrata-os:bookworm
COPY --from=source /out/ /
RUN ldconfig
USER 1000
