# shellcheck shell=bash
# Builds the programs of uutils that servers' scripts use, from its crates, into the folder that is given.
install_uutils() {
  local version programs="cat chmod chown cp cut date dd df env head id ln ls mkdir mktemp mv nproc readlink rm rmdir seq \
    sha256sum sleep stat sync tail tee touch tr uname wc"
  # The one in Ubuntu 26.04, and the newest.
  for version in 0.8.0 0.12.0; do
    [ -x "$1/uutils-$version/bin/coreutils" ] ||
      CARGO_PROFILE_DEV_DEBUG=false cargo install --quiet coreutils --version "$version" --locked --debug \
        --no-default-features --features "$programs" --root "$1/uutils-$version" --target-dir "$1/uutils-build"
  done
  rm -rf "$1/uutils-build"
}
