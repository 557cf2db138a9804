# shellcheck shell=bash
# Installs what is missing. Sourced by deploy/try and by the test scripts.

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# need_apt PACKAGE...
need_apt() {
  local package missing=()
  for package in "$@"; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  as_root apt-get update >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}" >&2
}

# need_conda PREFIX PACKAGE...
need_conda() {
  local prefix=$1
  shift
  [ -d "$prefix/bin" ] || micromamba create -y -p "$prefix" -c conda-forge "$@" >&2
}
