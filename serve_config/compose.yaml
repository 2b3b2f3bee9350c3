# docker compose -f serve_config/compose.yaml up
services:
  serving:
    image: tensorflow/serving:2.20.0
    # TF Serving has no authentication, so REST is published on loopback only.
    ports:
      - "127.0.0.1:8501:8501"
    volumes:
      - ../export:/models:ro
      - .:/config:ro
    command:
      # gRPC can reload the configuration, so it has no TCP port. compose.grpc.yaml opens one.
      - --port=0
      - --grpc_socket_path=/tmp/grpc.sock
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --monitoring_config_file=/config/monitoring.config
      - --rest_api_timeout_in_ms=120000
