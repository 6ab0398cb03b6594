"""A real FTP server (pyftpdlib's) over a folder: plain or explicit TLS, with or without MLSD."""

import logging
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.filesystems import AbstractedFS
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

USER, PASSWORD = "reports", "ftp p@ss:word"
HOME = "/"
logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())


def make_certificate(folder):
    """A self-signed certificate for 127.0.0.1 and its key, in one file."""
    path = folder / "server.pem"
    request = "openssl req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names, "-keyout", path, "-out", path], check=True, capture_output=True)
    return path


class _Files(AbstractedFS):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.cwd = HOME

    def chdir(self, path):
        # The original changes the working directory of the whole test process.
        next(Path(path).iterdir(), None)
        self.cwd = self.fs2ftp(path)


@contextmanager
def ftp_server(folder, *, certificate=None, mlsd=True, encoding="utf8", commands=None):
    """Gives the port. Each command's name is added to `commands`."""

    class Handler(TLS_FTPHandler if certificate else FTPHandler):
        authorizer = DummyAuthorizer()
        abstracted_fs = _Files
        auth_failed_timeout = 0.001
        certfile = certificate and str(certificate)
        ssl_context = None
        tls_control_required = tls_data_required = True

        def pre_process_command(self, line, name, argument):
            if commands is not None:
                commands.append(name)
            super().pre_process_command(line, name, argument)

    Handler.encoding = encoding
    Handler.proto_cmds = {name: each for name, each in Handler.proto_cmds.items() if mlsd or "MLS" not in name}
    Handler.authorizer.add_user(USER, PASSWORD, str(folder), perm="elradfmw")
    server, stop = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop()), threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield server.address[1]
    finally:
        stop.set()
        thread.join()
