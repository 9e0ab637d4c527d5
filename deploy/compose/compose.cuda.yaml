# docker compose -f compose.yaml -f compose.cuda.yaml up --build
services:
  monitor:
    build: { args: { DEVICE: cuda, CUDA: "${CUDA:-}" } }
    # A card that cannot be used is then an error, where `auto` would go on with the CPU.
    environment: { MONITOR_DEVICE: cuda }
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: 1, capabilities: [gpu] }]
