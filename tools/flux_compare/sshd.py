"""OpenSSH's server, run for each connection as inetd would. It lets the current user in, to Git."""

from __future__ import annotations

import getpass
import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from local_cluster import SetupError, run

# As root, sshd wants an account and a folder of its own. It gets them where only it can see them.
AS_ROOT = """mount --bind passwd /etc/passwd &&
    { [ -d /var/empty ] || { mount -t tmpfs none /var && mkdir /var/empty; }; } && exec "$@" """


class Sshd:
    """`settings` are more lines of its configuration. Its host key has a certificate if `is_certified`."""

    def __init__(self, folder: Path, settings: str, is_certified: bool) -> None:
        if not (found := shutil.which("sshd")):
            raise SetupError("sshd is not on PATH")
        program, self.folder = Path(found).resolve(), folder
        folder.mkdir()
        for name in ("host", "user", "authority"):
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
        self.listener = socket.create_server(("127.0.0.1", 0))
        port = self.listener.getsockname()[1]
        self.host = f"127.0.0.1:{port}"
        self.url = f"ssh://{getpass.getuser()}@{self.host}"
        known = f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}"
        lines = [settings, "StrictModes no", f"AuthorizedKeysFile {folder}/user.pub", f"HostKey {folder}/host"]
        lines += ["AuthenticationMethods publickey", f'SetEnv "PATH={os.environ["PATH"]}" HOME={folder}']
        lines += [f"Sshd{part.title()}Path {program.parents[1]}/libexec/sshd-{part}" for part in ("session", "auth")]
        if is_certified:
            run("ssh-keygen", "-qs", folder / "authority", "-h", "-Itest", "-n127.0.0.1", folder / "host.pub")
            lines.append(f"HostCertificate {folder}/host-cert.pub")
            known = f"@cert-authority [127.0.0.1]:{port} {(folder / 'authority.pub').read_text()}"
        self.login = {"identity": (folder / "user").read_text(), "known_hosts": known}
        (folder / "config").write_text("\n".join(lines) + "\n")
        (folder / "passwd").write_text(Path("/etc/passwd").read_text() + "sshd:x:74:74::/var/empty:/bin/false\n")
        wrapper = ["unshare", "--mount", "sh", "-c", AS_ROOT, "sh"] if os.getuid() == 0 else []
        self.command = [*wrapper, str(program), "-i", "-f", str(folder / "config"), "-E", str(folder / "log")]
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as link:
                    subprocess.Popen(self.command, stdin=link.fileno(), stdout=link.fileno(), cwd=self.folder)

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
