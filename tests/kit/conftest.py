import json

import pytest


@pytest.fixture
def target_file(running_reference, tmp_path):
    """Writes a target file for the running reference, with any further lines first."""

    def write(lines="", users=2):
        text = f'url = "{running_reference.url}"\nprobe_graph = true\n{lines}\n'
        for user in running_reference.users[:users]:
            headers = ", ".join(f"{name} = {json.dumps(v)}" for name, v in user.headers.items())
            text += f"[[users]]\nheaders = {{ {headers} }}\n"
        path = tmp_path / "target.toml"
        path.write_text(text)
        return path

    return write
