# From the repository's root:
#   docker build -f infra/Dockerfile --target cpu -t picmill:cpu .
#   docker build -f infra/Dockerfile --target gpu -t picmill:gpu .

FROM python:3.11-slim-bookworm AS base
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 picmill \
    && install -d -o picmill -g picmill /home/picmill/.cache /home/picmill/.prefect
ENV PATH=/opt/picmill/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_FLOWS_HEARTBEAT_FREQUENCY=30
ENTRYPOINT ["tini", "-g", "--"]
CMD ["picmill", "--help"]

# --compile matters: the image's user cannot write bytecode, and Keras imports several times slower without it.
# The base image ships its standard library without any, too.
FROM base AS cpu-packages
COPY . /source
WORKDIR /source
RUN python -m venv /opt/picmill && pip install --no-cache-dir --compile -c constraints.txt ".[dask]"

FROM cpu-packages AS gpu-packages
RUN pip install --no-cache-dir --compile -c constraints.txt ".[dask,gpu]"

FROM base AS runtime
RUN python -m compileall -q -j 0 -x '/(test|tests|lib2to3)/' /usr/local/lib/python3.11
USER 1000
WORKDIR /home/picmill

# CUDA and cuDNN come as wheels. The host gives only the driver, through the NVIDIA Container Toolkit.
FROM runtime AS gpu
COPY --from=gpu-packages /opt/picmill /opt/picmill
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=cpu-packages /opt/picmill /opt/picmill
