FROM python:3.11-slim AS build
RUN python -m venv /opt/ebbing
WORKDIR /source
COPY . .
RUN /opt/ebbing/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim
RUN useradd --create-home --uid 10001 ebbing
COPY --from=build /opt/ebbing /opt/ebbing
ENV PATH=/opt/ebbing/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    HF_HUB_DISABLE_TELEMETRY=1 \
    ORT_DISABLE_TELEMETRY=1
USER 10001
WORKDIR /home/ebbing
# The embedding models are part of the image, so a container runs without the internet.
RUN ebbing download
ENTRYPOINT ["ebbing"]
CMD ["--help"]
