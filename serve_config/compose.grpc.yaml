# docker compose -f serve_config/compose.yaml -f serve_config/compose.grpc.yaml up
services:
  serving:
    # gRPC has no authentication and can reload the configuration, so it stays on loopback.
    ports:
      - "127.0.0.1:8500:8500"
    # Compose replaces a command instead of merging it.
    command:
      - --port=8500
      - --model_config_file=/config/models.config
      - --enable_batching=true
      - --batching_parameters_file=/config/batching.config
      - --monitoring_config_file=/config/monitoring.config
      - --rest_api_timeout_in_ms=120000
