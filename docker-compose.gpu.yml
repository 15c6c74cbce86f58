# docker compose -f docker-compose.yml -f docker-compose.gpu.yml up
services:
  jinyi:
    image: jinyi:0.1.0-gpu
    build:
      args:
        EXTRAS: postgres,gpu
    environment:
      # Not `auto`: a GPU that does not work must stop the start-up.
      JINYI_DEVICE: cuda
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
