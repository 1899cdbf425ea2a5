"""Database servers run from conda-forge's binaries, with their default durability."""

import os
import pwd
import secrets
import shlex
import signal
import stat
import tempfile
from pathlib import Path

from threadproof.errors import DatabaseError
from threadproof.harness.conda import InstallError, conda_bin
from threadproof.harness.databases.server import SUPERUSERS, Starting
from threadproof.harness.databases.storage import PRODUCTS, Address, Kind
from threadproof.harness.lifetime import (
    LOOPBACK,
    Cleanup,
    Process,
    reserved_port,
    telling_line,
    temporary_folder,
)


def package_of(kind: Kind, version: str) -> str:
    if kind == "postgres":
        return f"postgresql={version}"
    return f"mysql={version}" if version.startswith("5") else f"mysql-server={version}"


def launch(cleanup: Cleanup, kind: Kind, version: str) -> Starting:
    try:
        programs = conda_bin(package_of(kind, version))
    except InstallError as error:
        raise DatabaseError(f"{PRODUCTS[kind]} {version} can't start: {error}") from None
    run_as, parent = None, None
    if os.geteuid() == 0:  # neither server agrees to run as root
        nobody = pwd.getpwnam("nobody")
        run_as = nobody.pw_uid, nobody.pw_gid
        if not _open_to_all(programs):
            raise DatabaseError(
                f"{PRODUCTS[kind]} can't start: it runs as nobody, who can't read {programs}; "
                "set THREADPROOF_CACHE to a folder that all can read"
            )
        if not _open_to_all(Path(tempfile.gettempdir())):
            parent = Path("/tmp")
    folder = temporary_folder(cleanup, parent)
    address = Address(kind, LOOPBACK, reserved_port(), SUPERUSERS[kind], secrets.token_hex(16))
    prepare, serve = (_postgres if kind == "postgres" else _mysql)(programs, folder, address)
    if run_as:
        for path in (*folder.iterdir(), folder):
            os.chown(path, *run_as)
    process = Process(
        cleanup,
        ["/bin/sh", "-c", f"{shlex.join(prepare)} && exec {shlex.join(serve)}"],
        log=folder / "log",
        env={"PATH": os.defpath, "LC_ALL": "C", "TMPDIR": str(folder)},
        cwd=folder,
        run_as=run_as,
        # After SIGKILL, PostgreSQL would leave its shared memory behind.
        last_signal=signal.SIGQUIT if kind == "postgres" else signal.SIGKILL,
    )
    return Starting(
        [address],
        "from conda-forge",
        lambda: None if process.exit_code is None else telling_line(process.output()),
    )


def _open_to_all(folder: Path) -> bool:
    folder = folder.resolve()
    return all(path.stat().st_mode & stat.S_IXOTH for path in (folder, *folder.parents))


def _postgres(programs: Path, folder: Path, address: Address) -> tuple[list[str], list[str]]:
    (folder / "password").write_text(address.password)
    prepare = [
        str(programs / "initdb"),
        "--pgdata=data",
        f"--username={address.user}",
        "--pwfile=password",
        "--auth=scram-sha-256",
        "--encoding=UTF8",
        "--no-sync",  # only the empty template is left unflushed; the server itself syncs
    ]
    serve = [str(programs / "postgres"), "-D", "data", "-h", address.host, "-p", str(address.port)]
    return prepare, [*serve, "--unix_socket_directories="]


def _mysql(programs: Path, folder: Path, address: Address) -> tuple[list[str], list[str]]:
    # The server runs this file before it accepts any connection.
    (folder / "init.sql").write_text(
        f"ALTER USER '{address.user}'@'localhost' IDENTIFIED BY '{address.password}';\n"
    )
    mysqld = [
        str(programs / "mysqld"),
        "--no-defaults",
        f"--basedir={programs.parent}",
        f"--lc-messages-dir={programs.parent / 'share/mysql'}",
        f"--datadir={folder / 'data'}",
    ]
    serve = [
        f"--init-file={folder / 'init.sql'}",
        f"--bind-address={address.host}",
        f"--port={address.port}",
        "--socket=mysql.sock",  # relative, because a socket's path has a short limit
        "--loose-mysqlx=OFF",
    ]
    return [*mysqld, "--initialize-insecure"], [*mysqld, *serve]
