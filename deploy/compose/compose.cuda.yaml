# docker compose -f compose.yaml -f compose.cuda.yaml up --build
services:
  monitor:
    build: { args: { DEVICE: cuda } }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
