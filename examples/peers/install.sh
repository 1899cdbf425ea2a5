#!/bin/sh
# Installs each peer in a virtual environment of its own: install.sh FOLDER
# PYTHON names an interpreter that has Threadproof, which fetches the Python 3.12 that Aegra needs.
set -e
peers=${1:?give the folder to install into}
bin=$("${PYTHON:-python3}" -c 'from threadproof.harness.conda import conda_bin
print(conda_bin("python=3.12", "pip"))')

install() {
    name=$1
    shift
    "$bin/python" -m venv "$peers/$name"
    "$peers/$name/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"
}

install aegra aegra-api==0.11.0 aegra-cli==0.11.0
install langgraph-dev 'langgraph-cli[inmem]==0.4.40' langgraph-api==0.16.7
echo "Now: export PEERS=$(cd "$peers" && pwd)"
