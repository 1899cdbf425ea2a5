"""Database images made from conda-forge's servers, for an engine that can pull nothing.

Like the official images, they take POSTGRES_PASSWORD or MYSQL_ROOT_PASSWORD, refuse to start
without it, and listen on the usual port on all of the container's addresses.
"""

import io
import re
import subprocess
import tarfile

from threadproof.harness.conda import conda_bin
from threadproof.harness.databases.binaries import package_of

ENTRYPOINTS = {
    "postgres": """
        echo "${POSTGRES_PASSWORD:?}" > /tmp/password
        initdb -D /tmp/data -U postgres --pwfile /tmp/password --auth scram-sha-256 -E UTF8
        echo 'host all all all scram-sha-256' >> /tmp/data/pg_hba.conf
        exec postgres -D /tmp/data -h '*'
    """,
    "mysql": """
        echo "CREATE USER root@'%' IDENTIFIED BY '${MYSQL_ROOT_PASSWORD:?}';" > /tmp/init.sql
        echo "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;" >> /tmp/init.sql
        mysqld --no-defaults --datadir=/tmp/data --initialize-insecure
        exec mysqld --no-defaults --datadir=/tmp/data --init-file=/tmp/init.sql --skip-name-resolve
    """,
}


def build_image(engine, kind, version, folder):
    """Imports the image under the official image's name."""
    programs = conda_bin(package_of(kind, version))
    server = programs / ("postgres" if kind == "postgres" else "mysqld")
    linked = subprocess.check_output(["ldd", "/bin/sh", server], text=True)
    system_files = {path for path in re.findall(r"\s(/\S+) \(", linked) if "/envs/" not in path}
    entrypoint = f"export PATH={programs}\n{ENTRYPOINTS[kind]}".encode()
    file = folder / f"{kind}.tar"
    with tarfile.open(file, "w") as image:
        for directory in programs.parent.parents[:-1]:
            image.add(directory, recursive=False)
        image.add(programs.parent)
        image.add("/tmp", recursive=False)
        image.dereference = True
        for path in (*system_files, "/bin/sh", "/etc/passwd", "/etc/group"):
            image.add(path)
        entry = tarfile.TarInfo("entrypoint")
        entry.size = len(entrypoint)
        image.addfile(entry, io.BytesIO(entrypoint))
    changes = ["USER nobody", 'CMD ["/bin/sh", "-e", "/entrypoint"]']
    engine.api.import_image(str(file), repository=kind, tag=version, changes=changes)
    file.unlink()
