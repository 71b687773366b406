# For each pull request: tests the specs, and times them against the main branch's on the same device.
# The runner has devmatrix on its PATH. It runs the request's kernels, so do not offer it to strangers' forks.
name: Kernels

on:
  pull_request:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: kernels-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  kernels:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v4
        with:
          # `--against` needs origin/main.
          fetch-depth: 0
      - name: Test
        run: |
          devmatrix run --results results/tests.jsonl
      - name: Time against the main branch
        run: |
          devmatrix bench --against origin/main --results results/times.jsonl
      - name: Report
        if: ${{ !cancelled() }}
        run: |
          devmatrix report results --markdown "$GITHUB_STEP_SUMMARY" --html report/index.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
          overwrite: true
