"""What a user is told when the hub refuses a model. The hub is a server on this machine."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from pretrained_support import save_tiny_model
from safetensors.torch import load_file

COMMIT = "a" * 40
REFUSALS = {
    "gated": (401, {"X-Error-Code": "GatedRepo"}),
    "unapproved": (403, {"X-Error-Code": "GatedRepo"}),
    "private": (401, {"X-Error-Code": "RepoNotFound"}),
    "missing": (404, {"X-Error-Code": "RepoNotFound"}),
    "expired": (401, {"X-Error-Message": "Invalid credentials in Authorization header"}),
    "moved": (404, {"X-Error-Code": "RevisionNotFound"}),
    "limited": (429, {}),
    "busy": (503, {}),
}
# A model's owner says at which file the hub begins to fail, and its name says how.
FAILING = {"all": "", "weights": "model", "tokenizer": "vocab", "none": "nothing"}
REMEDIES = {
    "all/gated": "Accept its terms at http://127.0.0.1",
    "all/unapproved": "Accept its terms",
    "all/private": "If the model is private, run `hf auth login`",
    "all/missing": "Check the spelling",
    "all/expired": "a current token",
    "all/moved@v2": "no revision v2",
    "all/limited": "Try again in a few minutes",
    "all/busy": "busy or down (HTTP 503)",
    "all/silent": "cannot be reached",
    "weights/gated": "Accept its terms",
    "weights/limited": "Try again in a few minutes",
    "weights/busy": "busy or down (HTTP 503)",
    "weights/silent": "cannot be reached",
    "tokenizer/busy": "busy or down (HTTP 503)",
    "weights/absent": "needs its weights",
    "none/offline": "HF_HUB_OFFLINE",
}
# The hub's libraries read their address once, on import, so they get a process of their own.
PROGRAM = """
import io, logging
from speech_da.models import downloads
import json, os, sys, threading, time
import huggingface_hub, transformers.modeling_utils
from speech_da.errors import InputError
from speech_da.models.huggingface import load_ctc

time.sleep = lambda seconds: None
told = {"sent": []}
transformers.modeling_utils.auto_conversion = lambda name, **options: told["sent"].append(name)
logging.getLogger("speech_da").setLevel("INFO")
logging.getLogger("speech_da").addHandler(logging.StreamHandler(logged := io.StringIO()))
downloads._WORTH_NAMING_BYTES = 0
for name in sys.argv[1:]:
    print("Opening", name, file=logged)
    huggingface_hub.constants.HF_HUB_OFFLINE = name.endswith("offline")
    if name.endswith("control"):
        del os.environ["DISABLE_SAFETENSORS_CONVERSION"]
    try:
        told[name] = len(load_ctc(name)[1]["bias"])
    except InputError as error:
        told[name] = str(error)
for thread in threading.enumerate():
    if "conversion" in thread.name:
        thread.join()
print(json.dumps(told | {"log": logged.getvalue()}))
"""


def handler_of(folder):
    failing = set()

    class Hub(BaseHTTPRequestHandler):
        def answer(self):
            if self.path.startswith("/api/"):
                return self.send(200, {}, b"[]" if "/tree/" in self.path else json.dumps({"sha": COMMIT}).encode())
            _, owner, fault, _, _, name = self.path.split("/", 5)
            if FAILING[owner] in name:
                failing.add((owner, fault))
            fails = (owner, fault) in failing
            if fails and fault == "silent":
                return None
            if fails and fault in REFUSALS:
                return self.send(*REFUSALS[fault])
            if fails or not (folder / name).is_file():
                return self.send(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMIT})
            body = (folder / name).read_bytes()
            return self.send(200, {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha256(body).hexdigest()}, body)

        def send(self, status, headers, body=b""):
            self.send_response(status)
            for header in {**headers, "Content-Length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_GET = do_HEAD = answer

    return Hub


@pytest.fixture(scope="module")
def told(tmp_path_factory):
    folder = save_tiny_model(tmp_path_factory.mktemp("model"))
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_of(folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ours = ("HF_", "HUGGING", "TRANSFORMERS_", "DISABLE_SAFETENSORS")
        env = {key: value for key, value in os.environ.items() if not key.startswith(ours)} | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path_factory.mktemp("home")),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-c", PROGRAM, *REMEDIES, "none/old", "none/old", "none/control"]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", REMEDIES)
def test_each_refusal_names_its_own_remedy(told, name):
    assert told[name].startswith(f"{name}: ") and REMEDIES[name] in told[name]
    assert ("Check the path" in told[name]) == (name == "weights/absent")


def test_a_model_with_only_bin_weights_opens_and_is_not_sent_for_conversion(told):
    """The control has transformers' own setting, and shows that the test would see it."""
    assert isinstance(told["none/old"], int) and told["sent"] == ["none/control"]


def test_a_log_names_each_first_download_and_no_later_use(told):
    _, first, again = told["log"].partition("Opening none/control")[0].split("Opening none/old\n")
    assert first.startswith("Downloading pytorch_model.bin, ") and not again
