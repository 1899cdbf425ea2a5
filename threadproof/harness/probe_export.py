"""The probe graph as one file that needs only LangGraph, to mount in any server."""

import ast
from importlib.resources import files

_HEADER = '''"""The probe graph: a LangGraph graph on a scripted model, with no key or network.

Written by `threadproof probe-graph`. Mount `graph`, or compile `builder` with your own saver.
"""
'''


def probe_graph_source() -> str:
    imports: list[str] = []
    bodies = []
    for module in ("script.py", "probe_graph.py"):
        source = files("threadproof.harness").joinpath(module).read_text(encoding="utf-8")
        lines = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
        imports += [line for line in map(ast.unparse, lines) if "threadproof" not in line]
        bodies.append("\n".join(source.splitlines()[lines[-1].end_lineno :]).strip())
    return "\n\n\n".join([f"{_HEADER}\n" + "\n".join(dict.fromkeys(imports)), *bodies]) + "\n"
