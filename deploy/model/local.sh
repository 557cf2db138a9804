# shellcheck shell=bash
# A small model under llama.cpp, on loopback. Sourced by deploy/try.

model_scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
# shellcheck source=deploy/install.sh
source "$model_scripts/../install.sh"

# fetch_model REPOSITORY FILE: downloads and converts it. Whatever an interrupted run fetched is kept.
fetch_model() {
  local name downloads=$2.download converter=$steward_cache/converter
  need_command curl curl ca-certificates
  need_python "$converter" "$(cat "$model_scripts/requirements.txt")"
  mkdir -p "$downloads"
  for name in config.json tokenizer.json model.safetensors; do
    [ ! -f "$downloads/$name" ] || continue
    say "Downloading $name of $1"
    curl --fail --location --progress-bar --continue-at - --retry 3 --connect-timeout 30 \
      --speed-limit 1 --speed-time 300 --output "$downloads/$name.part" \
      "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$name" ||
      die "could not download $1: check the name and the network, then run this again to continue"
    mv "$downloads/$name.part" "$downloads/$name"
  done
  say "Converting it for llama.cpp"
  "$converter/bin/python" "$model_scripts/convert.py" "$downloads" "$2.part" || die "could not convert $1"
  mv "$2.part" "$2"
  rm -r "$downloads"
}

# start_model MODEL LOG: serves a SmolLM2 repository or a .gguf file until the shell exits. Sets model_url.
start_model() {
  local file=$1 port options=(--jinja --ctx-size 8192 --parallel 1 --offline --no-webui)
  if [[ $1 == *.gguf ]]; then
    [ -f "$file" ] || die "there is no model file $file"
  else
    file=$steward_cache/models/${1//\//--}.gguf
    [ -f "$file" ] || fetch_model "$1" "$file"
    # A model this small keeps to the call format best when it always takes its likeliest word.
    options+=(--chat-template-file "$model_scripts/smollm2.jinja" --temp 0 --n-predict 512)
  fi
  need_command curl curl
  need_conda "$steward_cache/llama.cpp" 'llama.cpp=*=cpu*'
  port=$(free_port)
  model_url=http://127.0.0.1:$port/v1
  export NO_PROXY=127.0.0.1,${NO_PROXY:-${no_proxy:-}}

  say "Starting llama.cpp at $model_url"
  set -m # a process group of its own, which Ctrl-C in the chat does not reach
  "$steward_cache/llama.cpp/bin/llama-server" --model "$file" --host 127.0.0.1 --port "$port" "${options[@]}" \
    </dev/null >"$2" 2>&1 &
  model_pid=$!
  set +m
  trap stop_model EXIT
  until curl --silent --fail --noproxy '*' --max-time 5 --output /dev/null "$model_url/health"; do
    kill -0 "$model_pid" 2>/dev/null || die "llama.cpp stopped: $(tail -n 5 "$2")"
    sleep 0.5
  done
}

stop_model() {
  # It has nothing to save, and asked nicely it would first finish its answer.
  { kill -KILL "$model_pid" && wait "$model_pid"; } 2>/dev/null || true
}
