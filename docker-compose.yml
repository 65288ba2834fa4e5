# The coordinator, and two hospitals for a trial on one machine. docs/deploying.md has the steps.
# A real coordinator starts only the first two: docker compose up -d gateway superlink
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
  gateway:
    <<: *common
    build: {context: ., dockerfile: deploy/Dockerfile}
    command: [deploy, gateway, /federation]
    ports: ["${FCPFL_PORT:-9443}:${FCPFL_PORT:-9443}"]
    volumes: [./federation:/federation]
    healthcheck:
      test: [CMD, fcpfl, deploy, health, gateway, /federation]
      interval: 30s

  superlink:
    <<: *common
    command: [deploy, link, /federation]
    # It listens on the gateway's loopback, where no other container can reach it.
    network_mode: service:gateway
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
