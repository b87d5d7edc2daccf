FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml requirements.txt README.md ./
COPY config config
COPY tasks tasks
COPY workers workers
COPY moorage moorage
RUN python -m venv /opt/moorage \
    && /opt/moorage/bin/pip install --no-cache-dir --constraint requirements.txt .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home moorage
COPY --from=build /opt/moorage /opt/moorage
COPY moorage/sample /opt/sample
ENV PATH=/opt/moorage/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
ENTRYPOINT ["moorage"]
CMD ["worker"]
