#!/bin/sh
# Both peers want their configuration, graph and auth handler in one folder, and write there too.
# So this copies them to the current folder, which the target files make a temporary one.
set -e
here=$(dirname "$0")
cp "$here/langgraph.json" "$here/auth.py" "$PROBE_GRAPH" .
exec "$@"
