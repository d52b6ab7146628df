# shellcheck shell=sh
# Prints one fact a line, as a word and its values. Whatever a system lacks is left out.
{
    sed -n 's/^PRETTY_NAME=/os /p' /etc/os-release
    echo "kernel $(uname -srm)"
    echo "hostname $(uname -n)"
    echo "cpus $(getconf _NPROCESSORS_ONLN || nproc)"
    sed 's/^/uptime /' /proc/uptime
    sed 's/^/load /' /proc/loadavg
    grep -E '^(MemTotal|MemAvailable|SwapTotal|SwapFree):' /proc/meminfo
    # Local file systems only where df can tell, since a dead network mount would hang it.
    disks=$(df -Pkl) inodes=$(df -Pil)
    echo "${disks:-$(df -Pk)}" | sed '1d; s/^/disk /'
    if [ -n "$disks" ]; then echo "$inodes"; else df -Pi; fi | sed '1d; s/^/inodes /'
} 2>/dev/null
