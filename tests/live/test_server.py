import http.client
import json
import os
import socket
import time

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from spilift.live.server import MAX_UPLOAD_BYTES


def ask(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection(server.address.removeprefix("http://"))
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    return response.status, response.read().decode()


def frames(server, **options):
    return connect(f"{server.address.replace('http', 'ws')}/frames", proxy=None, **options)


def test_only_its_own_page_is_answered(server):
    assert server.address.startswith("http://127.0.0.1:")
    assert ask(server, "GET", "/")[0] == 200
    record = "POST", "/settings", '{"recording": true}'
    for foreign in ({"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}):
        assert ask(server, *record, **foreign)[0] == 403
    with pytest.raises(InvalidStatus, match="403"):
        frames(server, origin="http://other.test")
    assert ask(server, "GET", "/../server.py")[0] == 404
    assert not list(server.folder.iterdir())


def test_a_vanishing_upload_logs_nothing(serve, capfd, caplog):
    server = serve("digits")
    with socket.create_connection(("127.0.0.1", server.port)) as upload:
        upload.sendall(b"PUT /scene HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\npart")
        assert ask(server, "GET", "/")[0] == 200
    assert ask(server, "GET", "/")[0] == 200
    server.stop()
    assert capfd.readouterr().err + caplog.text == ""


def test_only_what_the_page_recorded_can_be_downloaded(serve):
    server = serve("digits")
    server.folder.mkdir()
    (server.folder / "private.csv").write_text("1,2")
    status, text = ask(server, "GET", "/recordings/private.csv")
    assert (status, "not recorded from this page" in text) == (400, True)


def test_bad_requests_get_their_cause(serve):
    server = serve("shapes")
    for path, body, message in (
        ("/scene", b"x" * (MAX_UPLOAD_BYTES + 1), "limit is 8 MB"),
        ("/scene", b"words", "not a readable image"),
        ("/settings", '{"measurements": 3}', "reads 16 to"),
        ("/settings", '{"compare": "../model.onnx"}', "not loaded"),
        ("/scene/stroke", "[[0.5, NaN]]", "less than"),
        ("/settings", '{"folder": "/"}', "Extra inputs"),
    ):
        status, text = ask(server, "PUT" if path == "/scene" else "POST", path, body)
        assert (status, message in text) == (400, True), text


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot ask a process to stop")
def test_a_stalled_browser_loses_no_capture_and_a_stop_closes_the_recording(server):
    with frames(server, origin=server.address) as stalled:
        stalled.send("plain")
        ask(server, "POST", "/settings", '{"measurements": 64}')
        ask(server, "POST", "/settings", '{"recording": true}')
        while sum(file.stat().st_size for file in server.folder.glob("recordings/*")) < 200_000:
            time.sleep(0.05)
        stalled.recv()
        stalled.send("plain")
        counted = sum(
            file["captures"] for file in json.loads(stalled.recv())["recordings"]["files"]
        )
    server.process.terminate()
    assert server.process.wait() == 0
    lines = [file.read_text().count("\n") - 1 for file in server.folder.glob("recordings/*")]
    assert sum(lines) >= counted > 50
