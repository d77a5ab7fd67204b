# Prefect with PostgreSQL, S3 storage, both workers and a served model. See docs/deployment.md.
#   docker compose -f infra/compose.yaml up --build
# To serve the model, add: --profile serve
# With an NVIDIA GPU, add: -f infra/compose.gpu.yaml
name: picmill

x-keys: &keys
  AWS_ACCESS_KEY_ID: picmill
  AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?Set S3_PASSWORD}

x-image: &image
  image: picmill:cpu
  build: {context: .., dockerfile: infra/Dockerfile, target: cpu}

x-store: &store
  <<: *keys
  AWS_ENDPOINT_URL: http://s3:8333
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  PICMILL_STORE: s3://picmill

x-client: &client
  <<: *image
  environment:
    <<: *store
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: picmill:${PREFECT_PASSWORD:?Set PREFECT_PASSWORD}
    PREFECT_FLOWS_HEARTBEAT_FREQUENCY: "30"

x-worker: &worker
  <<: *client
  restart: unless-stopped
  volumes: ["cache:/home/picmill/.cache"]
  depends_on:
    deploy: {condition: service_completed_successfully}

services:
  postgres:
    image: postgres:17-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 2s
      retries: 30

  # picmill's own image, so that the server and the workers have one version of Prefect.
  prefect:
    <<: *image
    restart: unless-stopped
    command: prefect server start --host 0.0.0.0 --port 4200
    environment:
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      # A process worker runs what the server tells it, so the server answers only to the password and its own pages.
      PREFECT_SERVER_API_AUTH_STRING: picmill:${PREFECT_PASSWORD:?Set PREFECT_PASSWORD}
      PREFECT_SERVER_CSRF_PROTECTION_ENABLED: "true"
      PREFECT_SERVER_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: http://127.0.0.1:4200/api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      # Leases held in memory would end concurrency-limited runs after a restart.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/picmill/.prefect"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 3s
      retries: 60

  # SeaweedFS 4.16 lets several racing conditional writes win, which would lose updates. Do not go below 4.18.
  # Its master, volume and filer servers ask for no password, so they stay on the container's loopback.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: >-
      server -dir=/data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -volume.max=0
      -master.volumeSizeLimitMB=1024 -s3 -s3.ip.bind=0.0.0.0 -s3.port=8333 -s3.port.iceberg=0
      -s3.allowedOrigins=http://127.0.0.1:8333
    environment: *keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  # The store's client waits for a server that is still starting; a slower start is met by the restarts.
  bucket:
    <<: *client
    restart: on-failure:5
    command: [python, -c, "from picmill.store.s3 import S3Store; S3Store('s3://picmill').create_bucket()"]
    depends_on: [s3]

  deploy:
    <<: *client
    command: picmill deploy
    depends_on:
      bucket: {condition: service_completed_successfully}
      prefect: {condition: service_healthy}

  cpu-worker:
    <<: *worker
    command: prefect worker start --pool cpu --type process --name cpu-worker --install-policy never

  # One training fills a GPU. Without compose.gpu.yaml this worker trains on the processor, and says so.
  gpu-worker:
    <<: *worker
    command: prefect worker start --pool gpu --type process --name gpu-worker --install-policy never --limit 1

  # It has no Prefect password. It answers 503, and counts as unhealthy, until the project has a promoted model.
  serve:
    <<: *image
    profiles: [serve]
    restart: unless-stopped
    command: [picmill, serve, "${PICMILL_PROJECT:-contest}", --host, 0.0.0.0, --port, "8000", --wait]
    environment:
      <<: *store
      PICMILL_TOKEN: ${PICMILL_TOKEN:-}  # without one it refuses to start
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["cache:/home/picmill/.cache"]
    stop_grace_period: 30s
    depends_on:
      bucket: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s

networks:
  database: {internal: true}

volumes:
  cache:
  postgres:
  prefect:
  s3:
