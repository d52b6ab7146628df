# shellcheck shell=bash
# Installs Debian and Ubuntu packages for their programs alone: no service is started or left enabled.
# Source this file from bash.

# install_packages PACKAGE...
# Installs those that are missing, through sudo unless run as root.
install_packages() {
  local package missing=()
  for package; do
    is_installed "$package" || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian or Ubuntu, so these packages cannot be installed: ${missing[*]}" >&2
    return 1
  fi
  echo "Installing ${missing[*]}" >&2
  as_root bash -c "$(declare -f boot_links restore_services install_quietly); install_quietly \"\$@\"" bash "${missing[@]}"
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

is_installed() {
  case $1 in
    # Any version will do, from any package.
    postgresql) compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null ;;
    nodejs) command -v node >/dev/null ;;
    npm) command -v npm >/dev/null ;;
    *) [ "$(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null)" = installed ] ;;
  esac
}

# Runs as root, in a shell of its own.
install_quietly() {
  set -eu
  export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
  apt-get -qq update
  links_before=$(boot_links)
  policy=/usr/sbin/policy-rc.d
  if [ -e "$policy" ] || [ -L "$policy" ]; then mv "$policy" "$policy.longarm"; fi
  trap restore_services EXIT
  # Packages ask this program before they start a service, and 101 forbids it.
  printf '#!/bin/sh\nexit 101\n' >"$policy"
  chmod 755 "$policy"
  apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@" >/dev/null
}

# The links through which systemd or System V init starts services at boot.
boot_links() {
  find /etc/systemd/system /etc/rc[2-5S].d/S* -type l 2>/dev/null | sort || true
}

restore_services() {
  local link
  for link in $(comm -13 <(echo "$links_before") <(boot_links)); do
    case $link in
      # A stop link in its place is how System V init remembers, over upgrades, that a service is disabled.
      /etc/rc?.d/S*) mv "$link" "${link/.d\/S/.d/K}" ;;
      *) rm "$link" ;;
    esac
  done
  rm -f "$policy"
  if [ -e "$policy.longarm" ] || [ -L "$policy.longarm" ]; then mv "$policy.longarm" "$policy"; fi
  if [ -d /run/systemd/system ]; then systemctl daemon-reload; fi
}
