# Build from the repository's root: docker build -f docker/Dockerfile -t jinyi:0.1.0 .
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS build
# `postgres,gpu` adds the CUDA libraries, so the host needs only NVIDIA's driver.
ARG EXTRAS=postgres
ARG PIP_INDEX_URL
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cache/pip \
    python3 -m venv /opt/jinyi \
    && /opt/jinyi/bin/pip install -c constraints.txt ".[${EXTRAS}]"
# Most of ONNX Runtime's size is its CUDA provider, which is no use without those libraries.
RUN case "${EXTRAS}" in *gpu*) ;; *) find /opt/jinyi -name 'libonnxruntime_providers_cuda.so' -delete ;; esac
# A missing dependency should stop the build, not the roll-out.
RUN /opt/jinyi/bin/python -c "import jinyi.http.app"

FROM ${BASE}
RUN useradd --uid 10001 --user-group --home-dir /data --shell /usr/sbin/nologin jinyi \
    && install -d -o jinyi -g jinyi /data
COPY --from=build /opt/jinyi /opt/jinyi
COPY --chmod=755 docker/entrypoint.sh /usr/local/bin/entrypoint.sh
ENV PATH=/opt/jinyi/bin:${PATH} \
    XDG_DATA_HOME=/data \
    JINYI_HOST=0.0.0.0 \
    JINYI_PORT=8000
# A number, because Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s CMD ["python", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['JINYI_PORT'])); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["entrypoint.sh"]
CMD ["serve"]
