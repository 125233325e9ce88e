# shellcheck shell=sh disable=SC2154
# Moves the clock on by shift_ms, then prints it. seen_ms: what it showed when that was worked out.
milliseconds() { echo $(($(date +%s%N) / 1000000)); }
now=$(milliseconds)
# A time daemon may have stepped the clock since, and it must not be moved twice.
if [ "$shift_ms" != 0 ] && [ "$now" -ge "$seen_ms" ] && [ "$now" -lt $((seen_ms + 30000)) ]; then
    now=$((now + shift_ms))
    date -s "@$((now / 1000)).$(printf %03d $((now % 1000)))" >&2
fi
milliseconds
