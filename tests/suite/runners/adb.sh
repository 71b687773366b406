#!/bin/sh
# Stands in for adb and a phone, whose files are under $PHONE. It does what `adb help` says of `-s`, `push` and `shell`:
# the words of a command are joined with spaces and read by the phone's shell, whose exit status comes back.
set -eu
serial=${ANDROID_SERIAL:-1A2B}
if [ "$1" = -s ]; then serial=$2; shift 2; fi
[ -d "$PHONE" ] || { echo "adb: no devices/emulators found" >&2; exit 1; }
[ "$serial" = 1A2B ] || { echo "adb: device '$serial' not found" >&2; exit 1; }
command=$1
shift
case $command in
push)
    [ "$(od -An -j18 -N1 -tx1 "$1")" = " b7" ] || { echo "adb: the stand-in takes only AArch64 code" >&2; exit 1; }
    # This machine cannot start AArch64 code by itself, so a script of that name hands it to qemu.
    code=$(mktemp "$PHONE/code/XXXXXX")
    cp "$1" "$code" && chmod +x "$code"
    printf '#!/bin/sh\nexec qemu-aarch64-static -0 "$0" %s "$@"\n' "$code" >"$PHONE$2"
    echo "$1: 1 file pushed, 0 skipped."
    ;;
shell)
    [ "$1" = -T ] || { echo "adb: a terminal would change the bytes" >&2; exit 1; }
    shift
    line=$(printf %s "$*" | sed -E "s#/data/local/tmp|/proc/(cpu|mem)info#$PHONE&#g")
    # The phone has none of this machine's variables, and its processes do not die with adb's.
    cd / && exec setsid -w env -i PHONE="$PHONE" PATH="$PHONE/bin:/usr/bin:/bin" sh -c "$line"
    ;;
*) echo "adb: unknown command $command" >&2; exit 1 ;;
esac
