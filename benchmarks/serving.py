"""`speech-da serve` beside `transcribe` on the same clips, and then under a crowd that misbehaves.

    OMP_NUM_THREADS=1 python benchmarks/serving.py MODEL MANIFEST [--clips 24] [--clients 8] [--rounds 6]

Times are the processor's, less loading the model, so they hold on a busy machine. A request's latency is the processor
time that the service spends while it waits. Each of --rounds brings 50 clients at once, with 500 requests, of which a
tenth are damaged and a tenth are dropped half-way. Linux only, since it reads /proc.
"""

import argparse
import os
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from speech_da.inference import Recognizer
from speech_da.manifest import read_manifest
from speech_da.terminal import format_table

PATH = "/v1/audio/transcriptions"
CROWD, CROWD_REQUESTS = 50, 500


class Served:
    def __init__(self, model: str, **settings: str) -> None:
        command = [sys.executable, "-m", "speech_da", "serve", model, "--port", "0"]
        environment = {name: value for name, value in os.environ.items() if name != "SPEECH_DA_API_KEY"}
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=environment | settings
        )
        url = self.process.stdout.readline().split()[-1]
        self.http = httpx.Client(base_url=url, timeout=600, trust_env=False, limits=httpx.Limits(max_connections=CROWD))

    def seconds(self) -> float:
        return time.clock_gettime(~self.process.pid << 3 | 2)  # as clock_getcpuclockid names a process's clock

    def megabytes(self) -> int:
        return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) // 1024

    def post(self, data: bytes) -> httpx.Response:
        return self.http.post(PATH, files={"file": data})

    def drop(self, data: bytes, is_whole: bool) -> None:
        request = self.http.build_request("POST", PATH, files={"file": data})
        head = "\r\n".join([f"POST {PATH} HTTP/1.1", *map(": ".join, request.headers.items()), "", ""])
        with socket.create_connection((request.url.host, request.url.port)) as connection:
            connection.sendall(head.encode() + request.read()[: None if is_whole else len(data) // 2])


def timed(clock, work, items, clients=1):
    """The results, the time that all took, and each one's."""

    def one(item):
        start = clock()
        return work(item), clock() - start

    start = clock()
    with ThreadPoolExecutor(clients) as pool:
        results, waits = zip(*pool.map(one, items), strict=True)
    return list(results), clock() - start, waits


def crowd(served: Served, uploads: list[bytes], expected: list[str], seed: int) -> Counter[str]:
    def visit(number: int) -> str:
        data, text = uploads[(clip := (seed + number // 3) % len(uploads))], expected[clip]
        if number % 10 == 0:
            served.drop(data, is_whole=bool(number % 20))
            return "dropped"
        response = served.post(np.random.default_rng(number).bytes(3000) if number % 10 == 1 else data)
        if response.status_code == 429:
            time.sleep(float(response.headers["retry-after"]))
            return "429"
        if number % 10 == 1:
            return "400" if response.status_code == 400 else "wrong"
        return "right" if response.json().get("text") == text else "wrong"

    with ThreadPoolExecutor(CROWD) as pool:
        return Counter(pool.map(visit, range(CROWD_REQUESTS)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path, help="each row is a file of its own")
    parser.add_argument("--clips", type=int, default=24)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=6)
    arguments = parser.parse_args()
    rows = read_manifest(arguments.manifest)[: arguments.clips]
    paths, audio = [row.audio_filepath for row in rows], sum(row.duration for row in rows)
    uploads, table = [Path(path).read_bytes() for path in paths], []

    def note(name, texts, seconds, waits):
        same = sum(one == other for one, other in zip(texts, expected, strict=True))
        latency = [f"{wait:.3f}" for wait in np.percentile(waits, [50, 90])]
        table.append([name, f"{audio / seconds:.1f}", *latency, f"{same} of {len(texts)}"])

    model = Recognizer.load(arguments.model)
    model.transcribe(paths[0])
    expected, *times = timed(time.process_time, model.transcribe, paths)
    note("transcribe, file by file", expected, *times)
    (texts,), *times = timed(time.process_time, model.transcribe, [paths])
    note("transcribe, as one list", texts, *times)
    del model

    served = Served(arguments.model)
    try:
        served.post(uploads[0])
        for clients in (1, arguments.clients):
            results = timed(served.seconds, lambda data: served.post(data).json()["text"], uploads, clients)
            note(f"serve, {clients} at a time", *results)
        print(f"{len(rows)} clips, {audio:.0f} s")
        print(format_table(["", "audio s a second", "median latency", "90%", "same text"], table), flush=True)
        for number in range(arguments.rounds):
            outcomes = dict(sorted(crowd(served, uploads, expected, number).items()))
            print(f"Round {number + 1}: {outcomes}, {served.megabytes()} MB", flush=True)
    finally:
        served.process.terminate()
        print(f"Exit status after SIGTERM: {served.process.wait()}")


if __name__ == "__main__":
    main()
