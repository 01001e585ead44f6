import io
import socket
import time
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

CHAIN = "state,reward,next_state,terminal\nA,0,B,false\nB,1,B,true\n"
CHAIN_SPEC = {
    "kind": "tabular",
    "state": ["A", "B"],
    "next_state": ["B", "B"],
    "probability": [1, 1],
    "reward": [0, 1],
    "terminal": [False, True],
}


def parquet(columns):
    file = io.BytesIO()
    pq.write_table(pa.table(columns), file)
    return file.getvalue()


def problem(response, status):
    """The detail of a response that must be a well-formed problem with this status."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    assert response.json()["code"]
    return response.json()["detail"]


def eventually(condition, patience=60):
    """The first true value of `condition()`. It is asked ever less often, which leaves the CPU to what is awaited."""
    start = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - start
        assert waited < patience, "the condition never held"
        time.sleep(min(0.01 + waited / 10, 0.2))
    return value


def scratch_files(server):
    return list(server.data_dir.glob("scratch/*"))


@contextmanager
def unfinished_upload(server, length, token, path="/v1/datasets"):
    """A connection that has declared `length` bytes, and has sent only the start of a file."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall(
            f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}\r\n"
            "Content-Type: multipart/form-data; boundary=b\r\n\r\n"
            '--b\r\nContent-Disposition: form-data; name="file"; filename="log.csv"\r\n\r\nstate,reward\nA,1\n'.encode()
        )
        yield connection
