import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pooch
import pytest

from risksets.data.builtin.sources import Source
from risksets.errors import DataUnavailableError

CONTENT = b"a,b\n" + b"1,2\n" * 5000


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.delenv("RISKSETS_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(pooch, "os_cache", lambda _name: tmp_path / "cache")
    monkeypatch.setattr(time, "sleep", lambda _seconds: None)
    return tmp_path / "cache"


@pytest.fixture
def http_server():
    """A loopback server that sends `body`, but always declares the Content-Length of `CONTENT`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.request_count += 1
            self.send_response(503 if server.request_count <= server.failure_count else server.status)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.body = CONTENT
    server.status = 200
    server.request_count = 0
    server.failure_count = 0
    server.source = Source(f"http://127.0.0.1:{server.server_port}/data.csv", hashlib.sha256(CONTENT).hexdigest())
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_fetch_downloads_once(cache_directory, http_server):
    assert http_server.source.fetch().read_bytes() == http_server.source.fetch().read_bytes() == CONTENT
    assert http_server.request_count == 1


@pytest.mark.parametrize(
    ("status", "body"),
    [(200, CONTENT[::-1]), (200, CONTENT[:999]), (404, CONTENT)],
    ids=["corrupt", "truncated", "404"],
)
def test_failed_download_caches_nothing_and_reports_url_and_directory(cache_directory, http_server, status, body):
    http_server.status = status
    http_server.body = body
    with pytest.raises(DataUnavailableError) as error:
        http_server.source.fetch()
    assert http_server.source.url in str(error.value)
    assert str(cache_directory) in str(error.value)
    assert not list(cache_directory.iterdir())


def test_fetch_replaces_corrupt_cached_file(cache_directory, http_server):
    http_server.source.fetch().write_bytes(b"damaged")
    assert http_server.source.fetch().read_bytes() == CONTENT


def test_data_directory_is_used_verified_and_not_modified(cache_directory, http_server, tmp_path, monkeypatch):
    monkeypatch.setenv("RISKSETS_DATA", str(tmp_path))
    (local_path := tmp_path / "data.csv").write_bytes(CONTENT)
    assert http_server.source.fetch() == local_path
    local_path.write_bytes(b"edited")
    with pytest.raises(DataUnavailableError, match="not the published file"):
        http_server.source.fetch()
    assert (local_path.read_bytes(), http_server.request_count) == (b"edited", 0)


def test_server_error_is_retried_then_reported(cache_directory, http_server):
    http_server.failure_count = 4
    with pytest.raises(DataUnavailableError, match="the server answered 503"):
        http_server.source.fetch()
    assert http_server.source.fetch().read_bytes() == CONTENT
