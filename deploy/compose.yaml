# WORKSPACE names your workspace, and SECRETS a folder with the files that are listed at the end.
name: tminus

x-tminus: &tminus
  build: { context: .., dockerfile: deploy/Dockerfile }
  image: tminus
  init: true
  restart: unless-stopped
  stop_grace_period: 90s
  environment:
    TMINUS_SECRETS_DIR: /run/secrets
    TMINUS_WEB__HOST: 0.0.0.0
  secrets: [TMINUS_DATABASE_URL, TMINUS_BROKER_URL]
  depends_on:
    postgres: { condition: service_healthy }
    redis: { condition: service_started }

services:
  serve:
    <<: *tminus
    command: [serve]
    ports: ["127.0.0.1:9393:9393"]
    volumes: ["${WORKSPACE:?}:/workspace", "serve:/var/lib/tminus"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9393/healthz')"]
  worker1:
    <<: *tminus
    command: [worker]
    volumes: ["${WORKSPACE:?}:/workspace", "worker1:/var/lib/tminus"]
  worker2:
    <<: *tminus
    command: [worker]
    volumes: ["${WORKSPACE:?}:/workspace", "worker2:/var/lib/tminus"]
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: tminus
      POSTGRES_PASSWORD_FILE: /run/secrets/postgres_password
    secrets: [postgres_password]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 2s
      retries: 30
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, /run/secrets/redis_conf, --appendonly, "yes"]
    secrets: [redis_conf]
    volumes: ["redis:/data"]

volumes: { serve: {}, worker1: {}, worker2: {}, postgres: {}, redis: {} }

secrets:
  postgres_password: { file: "${SECRETS:?}/postgres_password" }
  redis_conf: { file: "${SECRETS:?}/redis_conf" } # requirepass PASSWORD
  TMINUS_DATABASE_URL: { file: "${SECRETS:?}/TMINUS_DATABASE_URL" } # postgresql://tminus:PASSWORD@postgres/tminus
  TMINUS_BROKER_URL: { file: "${SECRETS:?}/TMINUS_BROKER_URL" } # redis://:PASSWORD@redis
