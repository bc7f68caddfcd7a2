# From the repository's root: docker build -f deploy/Dockerfile -t search-sidecar .
FROM python:3.13-slim AS build
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/sidecar \
    && python -m pip --python /opt/sidecar/bin/python install --no-cache-dir '.[otel,postgres]'

FROM python:3.13-slim
COPY --from=build /opt/sidecar /opt/sidecar
# Group 0 may write too, for clusters that choose the user id themselves.
RUN install -d -o 10001 -g 0 -m 0770 /data
ENV PATH=/opt/sidecar/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    SIDECAR_HOST=0.0.0.0 \
    SIDECAR_ADMIN_HOST=0.0.0.0 \
    SIDECAR_ADMIN_PORT=9180 \
    SIDECAR_DATA_DIR=/data
USER 10001:10001
# On a read-only root, Python and SQLite put their temporary files in the working directory.
WORKDIR /data
VOLUME /data
EXPOSE 8180 9180
# http.client, because urllib would send the probe to an HTTP_PROXY.
HEALTHCHECK --interval=15s --timeout=5s --start-period=20s CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['SIDECAR_ADMIN_PORT'])); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["sidecar"]
CMD ["serve"]
