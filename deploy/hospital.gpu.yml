# docker compose -f compose.yml -f gpu.yml up -d
services:
  node:
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
