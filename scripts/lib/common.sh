# shellcheck shell=bash
# What the scripts share. Sourcing this moves to the checkout's top.
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit
export PATH="$PWD/.venv/bin:$PATH:$PWD/.venv/tools/bin"

say() { printf '%s\n' "$*" >&2; }

# Exit status 3: the environment lacks something.
lacking() {
    say "error: $*"
    exit 3
}

can_install() { [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; }

apt_install() {
    say "Installing $* with apt."
    apt-get update -qq || say "Some apt sources did not answer; trying with the rest."
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# set_up_python [EXTRA]: puts this checkout, and invoke with it, in .venv.
# shellcheck disable=SC2120  # only scripts/test names an extra
set_up_python() {
    local stamp=".venv/installed${1:+-$1}"
    cmp -s pyproject.toml "$stamp" && return
    if [ ! -x .venv/bin/pip ]; then
        if can_install && ! python3 -c 'import ensurepip' 2>/dev/null; then
            apt_install python3 python3-venv
        fi
        python3 -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null ||
            lacking "dlstrata needs Python 3.10 or newer, with venv. Put one on PATH as python3."
        python3 -m venv .venv
    fi
    say "Installing dlstrata in .venv."
    .venv/bin/pip install --quiet --disable-pip-version-check --editable ".${1:+[$1]}" ||
        lacking "pip could not install dlstrata's dependencies. Check the network and pip's settings."
    cp pyproject.toml "$stamp"
}

# conda_tool NAME: puts a program from conda-forge in .venv/tools/bin.
conda_tool() {
    set_up_python
    say "Installing $1 from conda-forge."
    python scripts/lib/conda_tool.py "$1" .venv/tools/bin
}

engine_answers() { docker info >/dev/null 2>&1; }

# The 20.10 client has BuildKit built in. Later ones need the buildx plugin.
client_builds() { docker buildx version >/dev/null 2>&1 || docker --version | grep -q ' 20\.10\.'; }

need_engine() {
    if ! engine_answers; then
        say "No Docker engine answers, so scripts/engine runs now."
        scripts/engine
    elif ! client_builds; then
        say "The docker client has no buildx plugin, so scripts/engine runs now."
        scripts/engine
    fi
}

# docker_plugin NAME: makes `docker NAME` work for this user.
docker_plugin() {
    local plugins=${DOCKER_CONFIG:-$HOME/.docker}/cli-plugins
    docker "$1" version >/dev/null 2>&1 && return
    conda_tool "docker-$1"
    mkdir -p "$plugins"
    mv ".venv/tools/bin/docker-$1" "$plugins"
}
