# Any Debian image with Python 3.11 to 3.14 will do as the base.
ARG BASE=python:3.12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY requirements.lock ./
RUN python3 -m venv /opt/kbb && /opt/kbb/bin/pip install --no-cache-dir --no-deps --requirement requirements.lock
COPY pyproject.toml README.md ./
COPY alembic alembic
COPY kbb kbb
COPY service service
RUN /opt/kbb/bin/pip install --no-cache-dir --no-deps . && /opt/kbb/bin/pip check

FROM ${BASE}
RUN useradd --uid 10001 --create-home kbb && install -d -o kbb -g kbb -m 700 /data
COPY --from=build /opt/kbb /opt/kbb
ENV PATH=/opt/kbb/bin:$PATH KBB_DATA_DIR=/data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s \
    CMD ["python3", "-c", "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz', timeout=4)"]
ENTRYPOINT ["kbb"]
CMD ["serve", "--host", "0.0.0.0"]
