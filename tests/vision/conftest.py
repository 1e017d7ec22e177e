import http.server
import io
import tarfile
import threading
import zipfile

import pytest

from oarlock.paddle.dataset import common
from oarlock.paddle.utils import download


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(name := self.path[1:])
        if name not in self.server.files:
            return self.send_error(404)
        body = self.server.files[name]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if self.server.ranges else 0
        self.server.starts.append(start)
        if start and start >= len(body):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        for header in {"Content-Length": len(body) - start, **self.server.headers}.items():
            if header[1] is not None:
                self.send_header(*header)
        self.end_headers()
        failing = len(self.server.requests) <= self.server.failures
        self.wfile.write(body[start:][: self.server.cut] if failing else body[start:])
        self.server.sent()

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves its `files`, with the first `failures` cut short at `cut`.

    No other host is asked, nor a real cache.
    """
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.failures = {}, [], 0
        server.url, transfer = f"http://127.0.0.1:{server.server_port}/", download.Transfer
        server.ranges, server.headers, server.starts, server.cut, server.sent = True, {}, [], -1, lambda: None

        def local_transfer(url, *arguments):
            assert url.startswith(server.url), url
            return transfer(url, *arguments)

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "Transfer", local_transfer)
        monkeypatch.setattr(download, "_SECONDS_BETWEEN_TRIES", 0)
        monkeypatch.setattr(download, "WEIGHTS_HOME", str(tmp_path / "weights"))
        monkeypatch.setattr(common, "DATA_HOME", str(tmp_path / "dataset"))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def archive(tmp_path):
    """Writes a zip or tar file. In a tar file, a string makes a symbolic link to it."""

    def write(name, files):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        if name.endswith(".zip"):
            with zipfile.ZipFile(path, "w") as file:
                for member, body in files.items():
                    file.writestr(member, body)
            return path
        with tarfile.open(path, "w:gz" if name.endswith("gz") else "w") as file:
            for member, body in files.items():
                info = tarfile.TarInfo(member)
                if isinstance(body, str):
                    info.type, info.linkname, body = tarfile.SYMTYPE, body, b""
                info.size = len(body)
                file.addfile(info, io.BytesIO(body))
        return path

    return write
