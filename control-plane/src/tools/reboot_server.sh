# shellcheck shell=sh disable=SC2154
# Prints the boot id, and reboots once this session has ended. Set before this script: complaint, a file for a failure.
[ -O / ] || refuse server_refused "a reboot needs root, so nothing was done. Set sudo on the server in Longarm."
command -v reboot >/dev/null || refuse server_refused "the server has no reboot command, so nothing was done."
cat /proc/sys/kernel/random/boot_id 2>/dev/null
rm -f "$complaint"
# A reboot that works may end the command with a signal.
(trap '' HUP; sleep 1; said=$(reboot 2>&1) || [ $? -gt 128 ] || echo "$said" >"$complaint") </dev/null >/dev/null 2>&1 &
