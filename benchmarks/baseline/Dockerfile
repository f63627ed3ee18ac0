# The careful, plain Dockerfile that dlstrata is measured against: the same packages, one micromamba RUN,
# one pip RUN, caches cleaned, and just enough repair to train on the CPU. against_baseline.py adds the lists.
FROM dlstrata-os:bookworm
ENV PATH=/opt/conda/bin:$PATH MAMBA_ROOT_PREFIX=/tmp/mamba LANG=C.UTF-8

COPY micromamba conda.txt /tmp/
# micromamba wants a CA bundle even for the mirror's plain HTTP, and the OS has none.
RUN touch /tmp/no-ca && \
    /tmp/micromamba create --yes --no-rc --ssl-verify /tmp/no-ca --prefix /opt/conda --file /tmp/conda.txt && \
    rm -rf /tmp/mamba

COPY requirements.txt repair.sh /tmp/
RUN pip install --quiet --no-cache-dir --no-deps --requirement /tmp/requirements.txt && sh /tmp/repair.sh

ENV LD_LIBRARY_PATH=/opt/conda/lib:/opt/repair:/opt/conda/lib/python3.6/site-packages/cntk/libs \
    THEANO_FLAGS="floatX=float32,device=cpu,blas.ldflags=-L/opt/conda/lib -lblas"
