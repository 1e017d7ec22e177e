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
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:-1] if len(self.server.requests) <= self.server.failures else body)

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves its `files`, with the first `failures` cut short. No other host is asked, nor a real cache."""
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.failures = {}, [], 0
        server.url, transfer = f"http://127.0.0.1:{server.server_port}/", download._transfer

        def local_transfer(url, *arguments):
            assert url.startswith(server.url), url
            transfer(url, *arguments)

        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "_transfer", local_transfer)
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
