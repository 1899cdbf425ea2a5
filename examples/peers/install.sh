#!/bin/sh
# Installs each peer in a virtual environment of its own: install.sh FOLDER
# PYTHON names the interpreter for them.
set -e
peers=${1:?give the folder to install into}

install() {
    name=$1
    shift
    "${PYTHON:-python3}" -m venv "$peers/$name"
    "$peers/$name/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"
}

install aegra aegra-api==0.11.0 aegra-cli==0.11.0
install langgraph-dev 'langgraph-cli[inmem]==0.4.40' langgraph-api==0.16.7
echo "Now: export PEERS=$(cd "$peers" && pwd)"
