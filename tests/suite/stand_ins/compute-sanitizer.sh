#!/bin/sh
# Stands in for NVIDIA's tool, which needs a GPU. It runs the worker, prints $REPORT and exits with $STATUS.
echo '========= COMPUTE-SANITIZER'
"$@"
printf '%s' "$REPORT"
exit "$STATUS"
