import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from experiments.download import locate
from experiments.experiment import Experiment
from spdjax import data


def archive():
    """Four matrices, in the layout that Brooks gave AFEW."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as opened:
        opened.writestr("__MACOSX/._afew", "")
        for name in ("train/a_0", "train/b_1", "val/c_0", "val/d_1"):
            with opened.open(f"data/afew/{name}.npy", "w") as file:
                np.save(file, np.eye(3))
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        body = b"<html>Moved</html>" if self.path == "/page" else archive()
        self.send_response(404 if self.path == "/missing" else 200)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body[:100] if self.path == "/cut" else body)


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("SPDJAX_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def hosted(server, path):
    return Experiment("afew", "AFEW", url=f"http://127.0.0.1:{server.server_port}/{path}")


def test_the_data_is_downloaded_once(server):
    for _ in range(2):
        sets = data.load(locate(hosted(server, "data.zip")))
        assert (len(sets), sets.is_train.sum(), server.requests) == (4, 2, 1)


@pytest.mark.parametrize("path", ["missing", "page", "cut"])
def test_a_failed_download_leaves_nothing_and_names_the_ways_out(server, path, tmp_path):
    with pytest.raises(OSError, match=r"cannot download.*--data.*--synthetic"):
        locate(hosted(server, path))
    assert not list(tmp_path.iterdir())
