# shellcheck shell=bash
# Source this file from bash.

# install_node_packages SOURCE_DIR PREFIX
# Installs what SOURCE_DIR's lock file pins, Node.js included, under PREFIX. No package's script is run.
install_node_packages() {
  mkdir -p "$2"
  # Node looks for modules beside the script.
  ln -sfn "$2/node_modules" "$1/node_modules"
  cmp -s "$1/package-lock.json" "$2/installed.json" && return
  cp "$1"/package{,-lock}.json "$2/"
  npm ci --prefix "$2" --ignore-scripts --no-audit --no-fund --loglevel error
  # npm 9 removes this link along with the other processor's package.
  ln -sf "$2"/node_modules/node-linux-*/bin/node "$2/node_modules/.bin/node"
  # The copy is made last, so an interrupted installation is repeated.
  cp "$1/package-lock.json" "$2/installed.json"
}
