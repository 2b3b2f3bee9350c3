# docker compose -f serve_config/compose.yaml -f serve_config/compose.gpu.yaml up
services:
  serving:
    image: tensorflow/serving:2.20.0-gpu
    environment:
      TF_FORCE_GPU_ALLOW_GROWTH: "true"
      # TF32 would move a decoded pixel by about one gray level.
      NVIDIA_TF32_OVERRIDE: "0"
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
