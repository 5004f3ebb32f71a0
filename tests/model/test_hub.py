import hashlib
import json
import pickle
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

from anollm_pipeline import AnoLLM
from anollm_pipeline.errors import UserError
from anollm_pipeline.migrations.models import _found
from anollm_pipeline.model.hub import Pretrained
from tests.model.expenses import NORMAL, fuel
from tests.tiny_models import END, write_tiny_model

COMMIT = "a" * 40


@pytest.fixture
def hub(tiny_base_model, tmp_path, monkeypatch):
    """A stand-in hub on loopback that serves the tiny model as acme/tiny, and an empty cache."""
    files = {path.name: path.read_bytes() for path in tiny_base_model.iterdir()}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition("?")[0].rpartition("/")[2]
            if "/tree/" in self.path:
                body = json.dumps(
                    [{"type": "file", "path": n, "size": len(b), "oid": n} for n, b in files.items()]
                ).encode()
            else:
                body = files.get(name) or json.dumps({"id": "acme/tiny", "sha": COMMIT}).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            if self.command == "GET" and name != server.dropped:
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.dropped, server.url = files, None, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.url)
    template = server.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's retries
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    huggingface_hub.close_session()
    yield server
    huggingface_hub.close_session()
    server.shutdown()
    server.server_close()


def test_a_model_moves_together_with_its_local_base_model(tiny_base_model, tmp_path):
    base = shutil.copytree(tiny_base_model, tmp_path / "before" / "base")
    model = AnoLLM(base_model=str(base), steps=5).fit(NORMAL[:100])
    model.save(tmp_path / "before" / "models" / "v1")
    scores = model.decision_function(fuel(merchant=END))
    assert pickle.loads(pickle.dumps(model)).decision_function(fuel(merchant=END)) == scores
    (tmp_path / "before").rename(tmp_path / "after")
    assert AnoLLM.load(tmp_path / "after" / "models" / "v1").decision_function(fuel(merchant=END)) == scores


def test_a_base_model_that_cannot_be_had_names_the_ways_out(tmp_path):
    with pytest.raises(UserError, match=r'preset "small".*base_model to a local folder'):
        AnoLLM(base_model=str(tmp_path / "absent")).fit(NORMAL[:50])
    with pytest.raises(UserError, match="Llama-type"):
        AnoLLM(base_model=str(write_tiny_model(tmp_path, "gpt2"))).fit(NORMAL[:50])


def test_the_default_scores_offline_and_without_importing_transformers(tmp_path, monkeypatch):
    model = AnoLLM(steps=5, columns={"memo": "text"}).fit(NORMAL[:100].assign(memo="Diesel for the van"))
    model.save(tmp_path)
    row = fuel(merchant="Esso", memo="Petrol for the car")
    row.to_parquet(tmp_path / "row.parquet")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import sys, pandas; from anollm_pipeline import AnoLLM;"
        "print(AnoLLM.load('.').decision_function(pandas.read_parquet('row.parquet'))[0]);"
        "assert 'transformers' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert float(printed.stdout) == pytest.approx(model.decision_function(row)[0], rel=1e-5)


def test_a_local_base_model_that_has_changed_is_refused(tiny_base_model, tmp_path):
    base = shutil.copytree(tiny_base_model, tmp_path / "base")
    AnoLLM(base_model=str(base), steps=5).fit(NORMAL[:100]).save(tmp_path / "model")
    weights = load_file(base / "model.safetensors")
    save_file({name: 2 * weight for name, weight in weights.items()}, base / "model.safetensors")
    with pytest.raises(UserError, match="no longer holds the base_model"):
        AnoLLM.load(tmp_path / "model")


def download():
    return Pretrained(name="acme/tiny").folder("base_model")


def test_a_proxy_that_refuses_is_told_with_the_ways_out(hub, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", hub.url)
    monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", hub.url.replace("http", "https"))
    with pytest.raises(UserError, match=r'ProxyError.*any proxy.*preset "small"'):
        download()


def test_a_dropped_download_is_told_and_the_next_run_completes_it(hub):
    hub.dropped = "model.safetensors"
    with pytest.raises(UserError, match=r"could not be downloaded.*run again"):
        download()
    hub.dropped = None
    assert (download() / "model.safetensors").read_bytes() == hub.files["model.safetensors"]


def test_a_cache_with_weights_and_no_tokenizer_is_completed(hub):
    for name in ("config.json", "model.safetensors"):
        huggingface_hub.hf_hub_download("acme/tiny", name)
    assert (download() / "tokenizer.json").exists()


def test_a_hub_model_with_no_safetensors_is_refused_for_that(hub):
    hub.files["pytorch_model.bin"] = hub.files.pop("model.safetensors")
    with pytest.raises(UserError, match=r"no weights in safetensors.*local folder"):
        download()


def test_a_folder_of_bin_weights_is_pinned_and_fast_says_how_to_convert_it(tiny_base_model, tmp_path):
    base = shutil.copytree(tiny_base_model, tmp_path / "base", ignore=shutil.ignore_patterns("*.safetensors"))
    torch.save(load_file(tiny_base_model / "model.safetensors"), base / "pytorch_model.bin")
    with pytest.raises(UserError, match=r"\*\.safetensors.*save_pretrained"):
        AnoLLM(base_model=str(base)).fit(NORMAL[:50])
    model = AnoLLM("paper", base_model=str(base), steps=1, batch_size=2, orders=1).fit(NORMAL[:50])
    torch.save({}, base / "pytorch_model.bin")
    with pytest.raises(UserError, match="no longer holds"):
        model.scorer_.base_model.folder("base_model")
    unpinned = {
        "name": str(base),
        "revision": hashlib.sha256().hexdigest(),
    }  # as format 1 stored such a folder
    assert Pretrained(**_found(unpinned, tmp_path)).folder("base_model") == base
