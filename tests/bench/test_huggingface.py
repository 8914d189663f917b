"""The real ``datasets`` library, against a Hub of our own on loopback."""

import hashlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pandas

from support.http import Reply, serve

COMMIT = "c0ffee" + "0" * 34
CARD = """---
configs:
- config_name: easy
  data_files: [{split: test, path: easy-test.parquet}]
- config_name: hard
  data_files: [{split: dev, path: hard-dev.parquet}]
dataset_info:
- config_name: easy
- config_name: hard
  features:
  - {name: question, dtype: string}
  - {name: choices, list: string}
  - {name: answer, dtype: {class_label: {names: [A, B]}}}
---
"""
READ = """
import json, sys
from qitos.core.errors import ConfigError
from qitos.plugins import create

for options in json.loads(sys.argv[1]):
    try:
        found = create("benchmark", {"use": "huggingface", **options})
        tasks = [[s.task.objective, s.expected] for s in found.samples()]
        print(json.dumps([found.name, found.scorer, tasks]))
    except ConfigError as error:
        print(json.dumps(str(error)))
"""


def parquet(**columns):
    pandas.DataFrame(columns).to_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


FILES = {
    "README.md": CARD.encode(),
    "easy-test.parquet": parquet(question=["1 + 1?"], answer=["2"]),
    "hard-dev.parquet": parquet(question=["Up?"], choices=[["no", "yes"]], answer=[1]),
}


def hub(request):
    path = unquote(urlsplit(request.path).path)
    name = path.rpartition("/")[2]
    entries = [{"type": "file", "path": n, "size": len(c), "oid": n} for n, c in FILES.items()]
    if "/v9" in path:
        return Reply(status=404, headers={"X-Error-Code": "RevisionNotFound"})
    if "/tree/" in path:
        return entries
    if "/paths-info/" in path:
        return [e for e in entries if e["path"] in parse_qs(request.body.decode())["paths"]]
    if path.startswith("/api/datasets/"):
        return {"id": "lab/quiz", "sha": COMMIT, "siblings": [{"rfilename": n} for n in FILES]}
    headers = {"X-Repo-Commit": COMMIT}
    if name not in FILES:
        return Reply(status=404, headers=headers | {"X-Error-Code": "EntryNotFound"})
    headers |= {"ETag": hashlib.sha1(FILES[name]).hexdigest(), "Content-Length": len(FILES[name])}
    return Reply(b"" if request.method == "HEAD" else FILES[name], headers=headers)


def read(endpoint, specs, **variables):
    """In a process of its own, since the library reads its settings when it is imported."""
    variables |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(Path("hf").absolute())}
    variables |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    command = [sys.executable, "-c", READ, json.dumps(specs)]
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_a_data_set_by_name_then_from_the_cache_and_from_a_folder():
    # With no revision, the library would also ask a second host about the data set.
    quiz = {"dataset": "lab/quiz", "revision": "v1"}
    easy, hard = quiz | {"config": "easy"}, quiz | {"config": "hard", "split": "dev"}
    with serve(hub) as server:
        server.RequestHandlerClass = type(
            "Handler", (base := server.RequestHandlerClass,), {"do_HEAD": base.respond}
        )
        endpoint = f"http://127.0.0.1:{server.server_port}"
        specs = [easy, hard, quiz, hard | {"split": "test"}, easy | {"revision": "v9"}]
        first, second, no_config, no_split, no_revision = read(endpoint, specs)
    assert first == ["lab/quiz/easy", "exact", [["1 + 1?", "2"]]]
    assert second[1] == "choice" and "B) yes" in second[2][0][0] and second[2][0][1] == "B"
    assert "'easy', 'hard'" in no_config and "dev" in no_split and "v9" in no_revision
    assert any("/resolve/v1/" in request.path for request in server.requests)

    Path("copy").mkdir()
    for name, content in FILES.items():
        Path("copy", name).write_bytes(content)
    specs = [easy | {"revision": "c0ffee"}, easy, {"dataset": "copy", "config": "easy"}]
    cached, unknown, copy = read(endpoint, specs, HF_HUB_OFFLINE="1")
    assert cached == first and f"set revision: {COMMIT}" in unknown and copy[2] == first[2]
