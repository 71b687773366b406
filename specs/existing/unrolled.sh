# Prints a kernel that sums TAPS neighbours, with its loop written out. Its argument is TAPS=N.
taps=${1#TAPS=}
echo 'KERNEL void box(GLOBAL_MEM const int *x, GLOBAL_MEM int *y) {'
echo '    uint i = get_global_id(0);'
printf '    y[i] = 0'
for tap in $(seq 0 $((taps - 1))); do printf ' + x[i + %d]' "$tap"; done
echo '; }'
