# shellcheck shell=bash
# Installs what is missing. Sourced by deploy/try and by the test scripts.
# Progress goes to stderr, so that a caller's stdout stays its own.

steward_cache=${XDG_CACHE_HOME:-$HOME/.cache}/steward

say() {
  printf '%s\n' "$*" >&2
}

die() {
  say "error: $*"
  exit 1
}

have() {
  command -v "$1" >/dev/null
}

as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  else
    have sudo || die "there is no sudo here, so run this as root: $*"
    sudo "$@"
  fi
}

# need_apt PACKAGE...
need_apt() {
  local package missing=()
  if ! have apt-get; then
    say "note: this needs your system's equivalent of these Debian packages: $*"
    return 0
  fi
  for package in "$@"; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  say "Installing with apt: ${missing[*]}"
  as_root apt-get update -qq >&2 || say "note: some package lists could not be updated"
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 \
    install -qq --no-install-recommends "${missing[@]}" >&2 || die "apt could not install ${missing[*]}"
}

# need_command COMMAND PACKAGE...: the packages are the Debian ones that provide it.
need_command() {
  have "$1" || need_apt "${@:2}"
  have "$1" || die "$1 is missing: install it and run this again"
}

need_rust() {
  have cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  have cargo || die "Rust is missing: install it from https://rustup.rs and run this again"
  need_command cc build-essential
}

need_micromamba() {
  local platform file=$steward_cache/bin/micromamba
  PATH=$PATH:$steward_cache/bin
  if have micromamba; then return 0; fi
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) die "micromamba is missing: put it on PATH and run this again" ;;
  esac
  need_command curl curl ca-certificates
  say "Downloading micromamba to $file"
  curl -fsSL --connect-timeout 20 --create-dirs -o "$file.part" \
    "https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-$platform" ||
    die "micromamba could not be downloaded: put it on PATH and run this again"
  chmod +x "$file.part"
  mv "$file.part" "$file"
}

# need_conda PREFIX PACKAGE...
need_conda() {
  local prefix=$1
  shift
  if [ -d "$prefix/bin" ] && [ ! -e "$prefix.unfinished" ]; then return 0; fi
  need_micromamba
  say "Installing from conda-forge: $*"
  mkdir -p "$(dirname "$prefix")"
  [ ! -e "$prefix.unfinished" ] || rm -rf "$prefix"
  touch "$prefix.unfinished"
  micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$@" >&2 ||
    die "micromamba could not install $*"
  rm "$prefix.unfinished"
}

# need_python VENV REQUIREMENT...
need_python() {
  local venv=$1
  shift
  if [ -x "$venv/bin/python" ] && [ "$(cat "$venv/installed" 2>/dev/null)" = "$*" ]; then return 0; fi
  need_command python3 python3
  python3 -c 'import ensurepip' 2>/dev/null || need_apt python3-venv
  say "Installing with pip: $*"
  python3 -m venv --clear "$venv" >&2
  "$venv/bin/python" -m pip install -q --disable-pip-version-check "$@" >&2 || die "pip could not install $*"
  echo "$*" >"$venv/installed"
}

# Sets postgres_bin to the programs of a PostgreSQL 15 or newer.
need_postgres() {
  local prefix=$steward_cache/postgresql
  # The server does not run as root, and so cannot be kept in root's home.
  [ "$(id -u)" != 0 ] || prefix=/var/cache/steward/postgresql
  if find_postgres; then return 0; fi
  if have apt-get; then
    need_apt postgresql
    if find_postgres; then return 0; fi
  fi
  need_conda "$prefix" postgresql=17
  postgres_bin=$prefix/bin
}

find_postgres() {
  local server
  for server in "$(command -v postgres)" /usr/lib/postgresql/*/bin/postgres /usr/pgsql-*/bin/postgres \
    {/opt/homebrew,/usr/local}/opt/postgresql*/bin/postgres; do
    postgres_bin=${server%/*}
    if [[ $("$postgres_bin/postgres" --version 2>/dev/null) =~ [0-9]+ ]] && ((BASH_REMATCH[0] >= 15)); then
      return 0
    fi
  done
  return 1
}

free_port() {
  need_command python3 python3
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}
