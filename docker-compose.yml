# Set MOORAGE_REDIS_PASSWORD, and MOORAGE_FLOWER_LOGIN as USER:PASSWORD. Neither has a default.
# docker compose up --scale worker=3      Redis, three workers and Flower
# docker compose run --rm sample          load the sample fleet and show its decisions
name: moorage

x-moorage: &moorage
  build: .
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  depends_on:
    redis: {condition: service_healthy}

x-redis: &redis
  MOORAGE_REDIS_URL: redis://:${MOORAGE_REDIS_PASSWORD:?set it, as by openssl rand -hex 24}@redis:6379/0

x-probe: &probe
  interval: 10s
  timeout: 8s
  start_period: 30s

services:
  redis:
    image: redis:8
    # On standard input, the password stays out of the process list.
    command:
      - sh
      - -c
      - |
        exec redis-server - <<END
        requirepass "$$REDISCLI_AUTH"
        appendonly yes
        appendfsync always
        maxmemory-policy noeviction
        END
    environment:
      REDISCLI_AUTH: ${MOORAGE_REDIS_PASSWORD:?set it, as by openssl rand -hex 24}
    user: redis
    restart: unless-stopped
    ports: ["127.0.0.1:6379:6379"]
    volumes: [redis:/data]
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 2s

  worker:
    <<: *moorage
    command: [worker, --concurrency, "2"]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      <<: *redis
      MOORAGE_MONITOR_PORT: "9090"
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/readyz')"]

  flower:
    <<: *moorage
    # Docker's port mapping reaches only a server on the container's own address.
    command: [flower, --host, 0.0.0.0, --port, "5555"]
    restart: unless-stopped
    environment:
      <<: *redis
      MOORAGE_FLOWER_LOGIN: ${MOORAGE_FLOWER_LOGIN:?set it to USER:PASSWORD}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *probe
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

  sample:
    <<: *moorage
    profiles: [sample]
    # Two of its bindings cannot be placed, on purpose, so it exits with status 1.
    command: [apply, -f, /opt/sample/manifests, --members, /opt/sample/members, --wait]
    environment: *redis
    depends_on:
      worker: {condition: service_healthy}

volumes:
  redis:
