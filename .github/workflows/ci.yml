name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: bash .ci/run

  tf-serving:
    name: The REST suite against the official image
    runs-on: ubuntu-latest
    env:
      NICE_TF_SERVING_URL: http://127.0.0.1:8501
      NICE_TF_SERVING_EXPORT: ${{ github.workspace }}/export
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: uv run python -m tests.serving.test_rest_api export
      - run: uv run nice-tf serve --write_config serve_config
      - run: docker compose -f serve_config/compose.yaml up --detach
      - run: curl --fail --retry 60 --retry-delay 1 --retry-all-errors "$NICE_TF_SERVING_URL/v1/models/shop/metadata"
      - run: curl --fail "$NICE_TF_SERVING_URL/monitoring/prometheus/metrics"
      - run: uv run pytest -n 0 tests/serving/test_rest_api.py
      - if: always()
        run: docker compose -f serve_config/compose.yaml logs
