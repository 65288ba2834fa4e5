# docker compose -f docker-compose.yml -f deploy/gpu.yml up -d
x-gpu: &gpu
  deploy:
    resources:
      reservations:
        devices:
          - {driver: nvidia, count: 1, capabilities: [gpu]}

services:
  superlink: *gpu
  north: *gpu
  south: *gpu
