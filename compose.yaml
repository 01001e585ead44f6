# kbb on PostgreSQL and S3, with the API and the workers apart. See docs/deploying.md.
#
#   KBB_TOKEN=... POSTGRES_PASSWORD=... S3_SECRET=... docker compose up --build --scale worker=3
#
# To spread one large fit over Dask workers, add KBB_DASK_SCHEDULER=tcp://dask-scheduler:8786 and `--profile dask`.

x-kbb: &kbb
  build: .
  init: true
  restart: unless-stopped
  environment:
    KBB_TOKEN: ${KBB_TOKEN:?set KBB_TOKEN to a long random text}
    KBB_DATABASE_URL: postgresql://kbb@postgres/kbb
    KBB_STORAGE_URL: s3://kbb/files?endpoint_override=s3:8333&scheme=http&region=us-east-1&allow_bucket_creation=true
    KBB_DASK_SCHEDULER: ${KBB_DASK_SCHEDULER:-}
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    AWS_ACCESS_KEY_ID: kbb
    AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET}
    AWS_EC2_METADATA_DISABLED: "true"
  depends_on:
    postgres: { condition: service_healthy }
    s3: { condition: service_healthy }

services:
  api:
    <<: *kbb
    command: serve --no-worker --host 0.0.0.0
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *kbb
    command: worker
    healthcheck: { disable: true } # the image's check asks the API
    deploy: { replicas: 2 }

  # Dask runs any code that reaches its ports, so none is published. Its containers get no token and no database.
  dask-scheduler: &dask
    build: .
    init: true
    restart: unless-stopped
    profiles: [dask]
    entrypoint: [dask]
    command: scheduler --no-dashboard
    healthcheck: { disable: true }

  dask-worker:
    <<: *dask
    command: worker tcp://dask-scheduler:8786 --nthreads 1 --no-dashboard
    environment:
      AWS_ACCESS_KEY_ID: kbb
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET}
      AWS_EC2_METADATA_DISABLED: "true"
    deploy: { replicas: 2 }

  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: kbb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username kbb
      interval: 2s
      retries: 30

  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: server -s3 -dir=/data -master.telemetry=false
    environment:
      AWS_ACCESS_KEY_ID: kbb
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET:?set S3_SECRET}
    volumes: ["s3:/data"]
    healthcheck:
      test: wget --quiet --output-document /dev/null http://127.0.0.1:8333/healthz
      interval: 2s
      retries: 30

volumes:
  postgres:
  s3:
