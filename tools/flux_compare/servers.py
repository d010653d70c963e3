"""A Helm repository, a registry and a Git host on one loopback port. The same content always has the same digests."""

from __future__ import annotations

import base64
import gzip
import hashlib
import io
import json
import os
import socket
import ssl
import subprocess
import tarfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import yaml

from local_cluster import Json, run

Files = Mapping[str, str | bytes]

MANIFEST = "application/vnd.oci.image.manifest.v1+json"
IMAGE_INDEX = "application/vnd.oci.image.index.v1+json"
CHART_LAYER = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
CHART_CONFIG = "application/vnd.cncf.helm.config.v1+json"
TLS_HANDSHAKE = b"\x16"


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Link:
    """A symbolic link in a commit."""

    target: str


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def archive(files: Files, prefix: str = "") -> bytes:
    plain = io.BytesIO()
    with tarfile.open(fileobj=plain, mode="w") as tar:
        for path, content in files.items():
            data = content.encode() if isinstance(content, str) else content
            entry = tarfile.TarInfo(prefix + path)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return gzip.compress(plain.getvalue(), 6, mtime=0)


def package(chart: Files) -> tuple[Json, bytes]:
    metadata: Json = yaml.safe_load(chart["Chart.yaml"])
    return metadata, archive(chart, f"{metadata['name']}/")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        folder.mkdir(parents=True)
        self.folder = folder
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.pages: dict[str, Answer] = {"/v2/": Answer(200)}
        self.entries: dict[str, list[Json]] = {}
        self.tags: dict[str, list[str]] = {}
        self.tls: ssl.SSLContext | None = None
        # Given the path with its query, and the Authorization header, it may answer in the server's place.
        self.guard: Callable[[str, str], Answer | None] = lambda _path, _login: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        if (request.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE) != (self.tls is not None):
            # A client that tries both ways goes by this answer.
            request.sendall(b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n")
            request.recv(1 << 16)
        elif self.tls:
            with self.tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)
        else:
            super().finish_request(request, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Clients hang up, and refuse certificates."""

    def use_tls(self, is_authority: bool = True) -> str:
        """Returns the certificate. `openssl req -x509` makes that of an authority, unless it is told not to."""
        key, certificate = self.folder / "tls.key", self.folder / "tls.crt"
        names = ["-subj", "/CN=charts", "-addext", "subjectAltName=IP:127.0.0.1"]
        names += [] if is_authority else ["-addext", "basicConstraints=CA:FALSE"]
        run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *names)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        self.url = f"https://{self.host}"
        return certificate.read_text()

    def require(self, login: str) -> None:
        refusal = Answer(401, headers=[("WWW-Authenticate", 'Basic realm="test"')])
        self.guard = lambda _path, given: None if given == login else refusal

    def go_down(self) -> None:
        # Flux's clients retry a 503 for longer than a scenario should take.
        self.guard = lambda _path, _login: Answer(410)

    # Helm repository

    def publish(self, chart: Files, **entry: Any) -> None:
        """`entry` overrides what the index says."""
        metadata, content = package(chart)
        listed = self.entries.setdefault(metadata["name"], [])
        file = f"{metadata['name']}-{len(listed)}.tgz"
        self.pages[f"/{file}"] = Answer(200, content)
        known = {key: metadata[key] for key in ("apiVersion", "name", "version")}
        stored = {"urls": [file], "digest": hashlib.sha256(content).hexdigest(), "created": "2020-01-01T00:00:00Z"}
        listed.append(known | stored | entry)
        self.pages["/index.yaml"] = Answer(200, yaml.safe_dump({"apiVersion": "v1", "entries": self.entries}).encode())

    # Registry

    def _store(self, repository: str, kind: str, media_type: str, content: bytes, tag: str = "") -> Json:
        digest = digest_of(content)
        answer = Answer(200, content, [("Content-Type", media_type), ("Docker-Content-Digest", digest)])
        for name in filter(None, (digest, tag)):
            self.pages[f"/v2/{repository}/{kind}/{name}"] = answer
        tags = self.tags.setdefault(repository, [])
        if tag and tag not in tags:
            tags.append(tag)
            listing = json.dumps({"name": repository, "tags": tags}).encode()
            self.pages[f"/v2/{repository}/tags/list"] = Answer(200, listing, [("Content-Type", "application/json")])
        return {"mediaType": media_type, "digest": digest, "size": len(content)}

    def _push(self, repository: str, tag: str, config: tuple[str, Json], layer: tuple[str, bytes]) -> Json:
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self._store(repository, "blobs", config[0], json.dumps(config[1], default=str).encode()),
            "layers": [self._store(repository, "blobs", *layer)],
            "annotations": {"org.opencontainers.image.source": "a test"},
        }
        return self._store(repository, "manifests", MANIFEST, json.dumps(manifest).encode(), tag)

    def push_chart(self, chart: Files, tag: str = "", folder: str = "charts") -> Json:
        metadata, content = package(chart)
        tag = tag or metadata["version"].replace("+", "_")
        return self._push(f"{folder}/{metadata['name']}", tag, (CHART_CONFIG, metadata), (CHART_LAYER, content))

    def push_files(self, repository: str, tag: str, files: Files) -> Json:
        layer = ("application/vnd.cncf.flux.content.v1.tar+gzip", archive(files))
        return self._push(repository, tag, ("application/vnd.cncf.flux.config.v1+json", {}), layer)

    def push_index(self, repository: str, tag: str, manifests: list[Json]) -> None:
        index = {"schemaVersion": 2, "mediaType": IMAGE_INDEX, "manifests": manifests}
        self._store(repository, "manifests", IMAGE_INDEX, json.dumps(index).encode(), tag)

    # Git

    def git(self, *arguments: str, repository: str = "repo", day: int = 1) -> str:
        env = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": "a", f"GIT_{role}_EMAIL": "a@example.com"}
            env[f"GIT_{role}_DATE"] = f"2020-01-{day:02}T00:00:00Z"
        return run("git", "-C", self.folder / f"{repository}.git", *arguments, env=env).strip()

    def commit(
        self, files: Mapping[str, str | bytes | Link], tag: str = "", day: int = 1, repository: str = "repo"
    ) -> str:
        root = self.folder / f"{repository}.git"
        if not root.exists():
            root.mkdir()
            self.git("init", "--initial-branch=master", repository=repository)
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, Link):
                path.symlink_to(content.target)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        self.git("add", "--all", "--force", repository=repository)
        self.git("commit", "--allow-empty", "--message=change", repository=repository, day=day)
        if tag:
            self.git("tag", tag, repository=repository)
        return self.git("rev-parse", "HEAD", repository=repository)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def do_GET(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, _, query = unquote(self.path).partition("?")
        answer = self.server.guard(unquote(self.path), self.headers.get("Authorization", ""))
        if answer is None:
            answer = self.run_git(path, query, body) if ".git/" in path else self.server.pages.get(path, Answer(404))
        self.send_response(answer.status)
        for header in [*answer.headers, ("Content-Length", str(len(answer.body)))]:
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)

    do_HEAD = do_POST = do_GET

    def run_git(self, path: str, query: str, body: bytes) -> Answer:
        env = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "REQUEST_METHOD": self.command,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        output = subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True, check=False).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return Answer(int(headers.pop("Status", "200").split()[0]), content, list(headers.items()))

    def log_message(self, format: str, *args: Any) -> None:
        """The controllers' logs say enough."""
