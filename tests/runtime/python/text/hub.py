"""A hub on the loopback interface, with the one repository `owner/repo`."""

import hashlib
import http.server
import json
import threading
from pathlib import Path


class Hub(http.server.ThreadingHTTPServer):
    """While it is entered, it is the environment's hub, and `cache` its empty cache."""

    def __init__(self, cache, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.commits, self.main, self.cache = {}, None, Path(cache)
        self.on_download = lambda name: None
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{self.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(cache))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def push(self, folder):
        """Moves `main` to a commit of the folder's files."""
        files = (file for file in folder.rglob("*") if file.is_file())
        self.main = f"{len(self.commits) + 1:040x}"
        self.commits[self.main] = {str(f.relative_to(folder)): f.read_bytes() for f in files}
        return self.main

    def cached(self, name):
        return self.cache / "models--owner--repo" / name


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, name = self.path.removeprefix("/owner/repo/resolve/").partition("/")
        commit = self.server.main if revision == "main" else revision
        body = self.server.commits.get(commit, {}).get(name)
        self.send_response(404 if body is None else 200)
        if body is not None:
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("Content-Length", str(len(body or b"")))
        self.end_headers()
        return name, body or b""

    def do_GET(self):
        if self.path == "/api/models/owner/repo/revision/main":
            files = [{"rfilename": name} for name in sorted(self.server.commits[self.server.main])]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"siblings": files}).encode())
            return
        name, body = self.do_HEAD()
        self.server.on_download(name)
        self.wfile.write(body)

    def log_message(self, *_):
        pass
