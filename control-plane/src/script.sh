# shellcheck shell=sh
# What every script starts with.
# Ends the script with this error code and message for the caller.
refuse() { printf '\036%s %s' "$1" "$2"; exit 120; }
# Sleeps for some hundredths of a second, given as two digits, and adds them to $slept. OpenWrt can only sleep whole seconds.
slept=0
nap() { if sleep "0.$1" 2>/dev/null; then slept=$((slept + 1$1 - 100)); else sleep 1; slept=$((slept + 100)); fi; }
