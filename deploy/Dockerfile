# From the repository's root: docker build -f deploy/Dockerfile --target cpu -t masklight:0.2.0-cpu .
FROM python:3.14-slim AS build
COPY . /source
RUN python -m venv /opt/masklight \
    && /opt/masklight/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[remote]"

FROM build AS build-cuda
RUN /opt/masklight/bin/pip install --no-cache-dir --constraint /source/requirements.lock "/source[cuda,remote]"

FROM python:3.14-slim AS base
ENV PATH=/opt/masklight/bin:$PATH ORT_DISABLE_TELEMETRY=1 HOME=/tmp MASKLIGHT_MODELS=/models MASKLIGHT_HOST=0.0.0.0
USER 65532:65532
EXPOSE 50051 9464
HEALTHCHECK --start-period=5m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
ENTRYPOINT ["masklight"]
CMD ["serve"]

# NVIDIA's libraries come as wheels; the container runtime adds the driver, which must be 580 or later.
FROM base AS cuda
COPY --from=build-cuda /opt/masklight /opt/masklight
ENV MASKLIGHT_DEVICE=cuda NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS cpu
COPY --from=build /opt/masklight /opt/masklight
