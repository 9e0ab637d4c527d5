# From the root of a clone:
#   docker build -f deploy/Dockerfile -t monitor .
#   docker build -f deploy/Dockerfile -t monitor:cuda --build-arg DEVICE=cuda .
# For an older driver or card, add a version of CUDA as uv names it: --build-arg CUDA=cu126
FROM python:3.12-slim AS build
ARG DEVICE=cpu
ARG CUDA=
ARG EXTRAS=hf,onnx,openvino,postgres,redis,s3,video
WORKDIR /source
COPY . .
# PyTorch's default build brings its own CUDA libraries, so both images have the same base.
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv
RUN if [ "$DEVICE" = cuda ]; then backend="$CUDA"; else backend=cpu; fi \
    && python -m venv --without-pip /opt/monitor \
    && /opt/uv/bin/uv pip install --python /opt/monitor/bin/python --no-cache --compile-bytecode \
        ${backend:+--torch-backend=$backend} ".[$EXTRAS]"

FROM python:3.12-slim
COPY --from=build /opt/monitor /opt/monitor
RUN useradd --uid 10001 --create-home --home-dir /var/lib/monitor monitor
USER 10001
WORKDIR /var/lib/monitor
VOLUME /var/lib/monitor
# Off loopback, all but /metrics and the health checks stay shut until MONITOR_TOKEN is set.
ENV PATH=/opt/monitor/bin:$PATH MONITOR_LISTEN=0.0.0.0:9753 NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 9753
HEALTHCHECK --start-period=120s --timeout=10s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['MONITOR_LISTEN'].split(':')[-1])); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["monitor"]
CMD ["run", "--config", "/etc/monitor/monitor.toml"]
