# shellcheck shell=bash
# Puts the outside tools that the checks need on PATH. Those that are missing are installed under
# target/, so `cargo clean` removes them. Source this from the top of the repository.

tools=${CARGO_TARGET_DIR:-$PWD/target}/test-tools
mkdir -p "$tools"
tools=$(cd "$tools" && pwd)

has() { command -v "$1" >/dev/null; }

give_up() {
    echo "tests/run: $1" >&2
    echo "tests/run: 'cargo test' needs only Rust, and runs all the tests that need no outside tool." >&2
    exit 1
}

# need PROGRAM CONDA_PACKAGE=VERSION [NPM_PACKAGE]
need() {
    local program=$1 package=$2 version=${2#*=} npm_package=${3:-}
    local prefix=$tools/$program-$version
    PATH=$PATH:$prefix/bin
    if has "$program"; then
        return
    elif has micromamba; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$package"
    elif [[ -n $npm_package ]] && has npm; then
        npm install --silent --global --prefix "$prefix" "$npm_package@$version"
    else
        give_up "$program is not on PATH. Install it, or install micromamba${npm_package:+ or npm} for this script to fetch it."
    fi
}

need_python_packages() {
    local venv=$tools/python
    # The copy is made last, so an install that was cut short is done again.
    if ! cmp --silent tests/requirements.txt "$venv/requirements.txt"; then
        python3 -m venv --clear "$venv" || give_up "Python 3.11 or later is needed, with its venv module."
        "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement tests/requirements.txt
        cp tests/requirements.txt "$venv/requirements.txt"
    fi
    PATH=$venv/bin:$PATH
}

need_node_packages() {
    local folder=$tools/node
    if ! cmp --silent tests/peers/node/package-lock.json "$folder/installed"; then
        mkdir -p "$folder"
        cp tests/peers/node/package{,-lock}.json "$folder"
        npm ci --prefix "$folder" --silent --include=dev --ignore-scripts --no-audit --no-fund
        cp "$folder/package-lock.json" "$folder/installed"
    fi
}

# apt_get FOLDER ARGUMENTS: with lists of its own, it needs no root and changes nothing outside.
apt_get() {
    local folder=$1/apt
    local command=(apt-get -qq -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder" -o Debug::NoLocking=1)
    mkdir -p "$folder/lists/partial" "$folder/archives/partial"
    (cd "$folder" && "${command[@]}" update && "${command[@]}" "${@:2}")
}

# Only to compile against.
need_quartz_jar() {
    local folder=$tools/quartz
    quartz_jar=/usr/share/java/quartz2.jar
    [[ -e $quartz_jar ]] || quartz_jar=$folder$quartz_jar
    if [[ ! -e $quartz_jar ]] && has apt-get; then
        apt_get "$folder" download libquartz2-java
        dpkg --extract "$folder"/apt/libquartz2-java_*.deb "$folder"
        rm -rf "$folder/apt"
    fi
}

# Unpacked with whatever libraries it lacks, so that nothing outside changes.
need_pgbouncer() {
    local folder=$tools/pgbouncer
    PATH=$PATH:/usr/sbin:$folder/bin
    has pgbouncer && return
    has apt-get || give_up "pgbouncer is not on PATH."
    apt_get "$folder" install --yes --download-only --no-install-recommends pgbouncer
    local package
    for package in "$folder"/apt/archives/*.deb; do
        dpkg --extract "$package" "$folder"
    done
    rm -rf "$folder/apt" && mkdir -p "$folder/bin"
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nLD_LIBRARY_PATH=$(echo "%s"/usr/lib/*-gnu*) exec "%s/usr/sbin/pgbouncer" "$@"\n' \
        "$folder" "$folder" >"$folder/bin/pgbouncer"
    chmod +x "$folder/bin/pgbouncer"
}

# Debian keeps these off PATH.
for folder in /usr/lib/postgresql/*/bin; do
    PATH=$PATH:$folder
done
need initdb postgresql=18.6
need_pgbouncer
need grpcurl grpcurl=1.9.3
need buf buf=1.66.0 @bufbuild/buf
need shellcheck shellcheck=0.11.0
need faketime libfaketime=0.9.8
need npm nodejs=26
need javac openjdk=17
need biome biome=2.4.10 @biomejs/biome
need_python_packages
need_node_packages
need_quartz_jar
