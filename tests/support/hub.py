"""A model hub on loopback that serves local folders."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

COMMIT = "c0ffee" + "0" * 34
STALL_AT = 11 * 2**20  # just past the client's first chunk


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlparse(self.path).path)
        self.server.requests.append((self.command, path))
        match = re.match(r"(/api/models)?/([^/]+/[^/]+)(?:/(\w+)/[^/]+/?(.*))?", path)
        is_api, name, verb, file = match.groups() if match else (None,) * 4
        if name == "lab/gated" and not is_api:
            return self._reply(401, b"", {"X-Error-Code": "GatedRepo"})
        if name not in self.server.folders:
            return self._reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        folder = self.server.folders[name]
        files = {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        large = {file for file in files if file.endswith((".safetensors", ".bin", ".pt"))}
        tags = {file: hashlib.new("sha256" if file in large else "sha1", files[file]).hexdigest() for file in files}
        if is_api and verb == "tree":
            listing = [{"type": "file", "path": file, "size": len(files[file]), "oid": tags[file]} for file in files]
            for entry in listing:
                if entry["path"] in large:
                    entry["lfs"] = {"oid": entry["oid"], "size": entry["size"], "pointerSize": 130}
            return self._reply(200, json.dumps(listing).encode())
        if is_api:
            siblings = [{"rfilename": file, "size": len(files[file])} for file in files]
            return self._reply(200, json.dumps({"id": name, "sha": COMMIT, "siblings": siblings}).encode())
        if file not in files:
            return self._reply(404, b"", {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
        if self.command == "GET" and file in large and self.server.errors:
            return self._reply(self.server.errors.pop(), b"")
        return self._reply(200, files[file], {"X-Repo-Commit": COMMIT, "ETag": f'"{tags[file]}"'})

    do_HEAD = do_GET

    def _reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:STALL_AT])
            if body[STALL_AT:]:
                self.server.flowing.wait(60)
                self.wfile.write(body[STALL_AT:])

    def log_message(self, *args):
        pass


@contextmanager
def serving(folders, cache, monkeypatch):
    """Points new processes at the hub. Clearing the server's `flowing` stalls large files part-way."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folders, server.requests, server.flowing = folders, [], threading.Event()
        server.errors = []  # the answers to the next requests for weights
        server.handle_error = lambda *args: None  # a cancelled download drops its connection
        server.flowing.set()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HOME", str(cache))
        for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.flowing.set()
            server.shutdown()
