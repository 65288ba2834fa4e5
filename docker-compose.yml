# The coordinator, and two hospitals for a trial on one machine. The steps are in
# docs/how-to/run-a-federation.md.
# A real coordinator starts only its own part: docker compose up -d gateway superlink
x-common: &common
  image: fcpfl
  pull_policy: never
  user: ${FCPFL_USER:-1000:1000}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  init: true
  restart: unless-stopped

x-node: &node
  <<: *common
  command: [deploy, node, /site]
  environment: {HOME: /site/records/home, USER: fcpfl}
  depends_on:
    superlink: {condition: service_healthy}
  healthcheck:
    test: [CMD, fcpfl, deploy, health, node, /site]
    interval: 60s
    start_period: 60s

services:
  # It holds the address that the next two share, so that either can restart without the other.
  network:
    <<: *common
    build: {context: ., dockerfile: deploy/Dockerfile}
    entrypoint: [sleep, infinity]
    ports: ["${FCPFL_PORT:-9443}:${FCPFL_PORT:-9443}"]
    networks:
      default: {aliases: [gateway]}

  gateway:
    <<: *common
    command: [deploy, gateway, /federation]
    network_mode: service:network
    volumes: [./federation:/federation]
    healthcheck:
      test: [CMD, fcpfl, deploy, health, gateway, /federation]
      interval: 30s

  superlink:
    <<: *common
    command: [deploy, link, /federation]
    # It listens on that address's loopback, where no hospital's container can reach it.
    network_mode: service:network
    environment: {HOME: /federation/home, USER: fcpfl}
    volumes:
      - ./federation:/federation
      - ./runs:/runs
      - ./data/coordinator:/data:ro
    healthcheck:
      test: [CMD, fcpfl, deploy, health, link, /federation]
      interval: 30s
      start_period: 60s

  north:
    <<: *node
    volumes:
      - ./sites/north:/site:ro
      - ./sites/north/records:/site/records
      - ./data/north:/data:ro

  south:
    <<: *node
    volumes:
      - ./sites/south:/site:ro
      - ./sites/south/records:/site/records
      - ./data/south:/data:ro
