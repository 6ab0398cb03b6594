"""A real SSH server (asyncssh's) that serves a folder over SFTP and forwards connections on loopback."""

import asyncio
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import asyncssh

USER, PASSWORD = "partner", "sftp p@ss/word"
HOME = "/"


class _Files(asyncssh.SFTPServer):
    def realpath(self, path):
        return super().realpath(HOME.encode() if path == b"." else path)


@contextmanager
def sftp_server(folder):
    host_key, user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
    state = SimpleNamespace(host_key=host_key, user_key=user_key, password_attempts=0, forwarded=0)

    class Server(asyncssh.SSHServer):
        def password_auth_supported(self):
            return True

        public_key_auth_supported = password_auth_supported

        def kbdint_auth_supported(self):
            return False

        def validate_password(self, user, password):
            state.password_attempts += 1
            return (user, password) == (USER, PASSWORD)

        def validate_public_key(self, user, key):
            return key.public_data == user_key.public_data

        def connection_requested(self, host, *_):
            state.forwarded += 1
            return host == "127.0.0.1"

    async def listen():
        return await asyncssh.listen(
            "127.0.0.1",
            0,
            server_factory=Server,
            server_host_keys=[host_key],
            sftp_factory=lambda channel: _Files(channel, chroot=bytes(folder)),
            gss_host=None,
        )

    loop = asyncio.new_event_loop()
    listener = loop.run_until_complete(listen())
    threading.Thread(target=loop.run_forever, daemon=True).start()
    login = {"user": USER, "password": PASSWORD, "host_key": host_key.get_fingerprint()}
    state.login = {"host": "127.0.0.1", "port": listener.get_port(), **login}
    try:
        yield state
    finally:
        loop.call_soon_threadsafe(listener.close)
        loop.call_soon_threadsafe(loop.stop)
