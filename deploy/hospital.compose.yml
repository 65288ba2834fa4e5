# One hospital's node. Run it from the starter folder, with FCPFL_DATA naming the manifest's folder.
services:
  node:
    image: fcpfl
    pull_policy: never
    command: [deploy, node, /site]
    user: ${FCPFL_USER:-1000:1000}
    environment:
      HOME: /site/records/home
      USER: fcpfl
    volumes:
      - .:/site:ro
      - ./records:/site/records
      - ${FCPFL_DATA:-./data}:/data:ro
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    restart: unless-stopped
    healthcheck:
      test: [CMD, fcpfl, deploy, health, node, /site]
      interval: 60s
      start_period: 60s
