# Every night: tests and times the specs on each device spec that is tagged `nightly`, and compares with earlier nights.
# Each runner has devmatrix and jq on its PATH, and is labelled with the id of its device spec.
name: Nightly kernels

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly-kernels

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: self-hosted
    outputs:
      devices: ${{ steps.query.outputs.devices }}
    steps:
      - uses: actions/checkout@v4
      - id: query
        run: |
          devices=$(devmatrix query --tag nightly --json)
          echo "devices=$devices" >> "$GITHUB_OUTPUT"

  test:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        device: ${{ fromJSON(needs.plan.outputs.devices) }}
        shard: [1, 2]
    runs-on: [self-hosted, "${{ matrix.device.id }}"]
    env:
      DEVICE: ${{ matrix.device.id }}
      SHARD: ${{ matrix.shard }}
      SHARDS: 2
    steps:
      - uses: actions/checkout@v4
      - name: Test
        run: |
          devmatrix run --device "$DEVICE" --require "$DEVICE" --shard "$SHARD/$SHARDS" \
            --results "results/$DEVICE-tests-$SHARD.jsonl"
      - name: Time
        if: ${{ !cancelled() }}
        run: |
          devmatrix bench --device "$DEVICE" --require "$DEVICE" --shard "$SHARD/$SHARDS" --allow-empty \
            --results "results/$DEVICE-times-$SHARD.jsonl"
      - uses: actions/upload-artifact@v4
        if: ${{ always() }}
        with:
          name: results-${{ matrix.device.id }}-${{ matrix.shard }}
          path: results
          overwrite: true

  gate:
    needs: [plan, test]
    if: ${{ !cancelled() }}
    runs-on: self-hosted
    env:
      DEVICES: ${{ needs.plan.outputs.devices }}
    steps:
      # Checking out also clears what an earlier job left in the workspace.
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
          merge-multiple: true
      - uses: actions/cache/restore@v4
        with:
          path: history
          key: kernel-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: kernel-history-
      - name: Report
        run: |
          mkdir -p history
          # An earlier attempt at this run is no baseline for it.
          rm -f history/*-"$GITHUB_RUN_ID".jsonl
          mapfile -t required < <(jq -r '"--require=" + .[].id' <<< "$DEVICES")
          devmatrix report results "${required[@]}" --history history --markdown "$GITHUB_STEP_SUMMARY" \
            --html report/index.html --junit report/junit.xml --results report/results.jsonl
      - name: Compare with earlier nights
        if: ${{ !cancelled() }}
        run: |
          # GitHub drops a cache that was not used for 7 days. With no history, this fails on any night but the first.
          if [ "$GITHUB_RUN_NUMBER" != 1 ]; then
            devmatrix compare history report/results.jsonl --markdown "$GITHUB_STEP_SUMMARY"
          fi
      - name: Keep the last 30 complete nights
        if: ${{ !cancelled() }}
        run: |
          if tail -n 1 report/results.jsonl | jq -e '.type == "end"' > /dev/null; then
            cp report/results.jsonl "history/$(date -u +%FT%H%M%S)-$GITHUB_RUN_ID.jsonl"
          fi
          find history -name '*.jsonl' | sort | head -n -30 | xargs -r rm
      - uses: actions/cache/save@v4
        if: ${{ !cancelled() }}
        with:
          path: history
          key: kernel-history-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
          overwrite: true
