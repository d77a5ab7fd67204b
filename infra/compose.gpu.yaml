# Gives the gpu pool's worker an NVIDIA GPU. The host needs the driver and the NVIDIA Container Toolkit.
#   docker compose -f infra/compose.yaml -f infra/compose.gpu.yaml up --build
services:
  gpu-worker:
    image: picmill:gpu
    build: {target: gpu}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
