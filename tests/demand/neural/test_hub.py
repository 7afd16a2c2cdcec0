"""Pretrained weights are pinned, and a hub that is away costs seconds. The hub is a mock with tiny, random models."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from helpers import poisson, said, sales_of
from huggingface_hub import constants
from polars.testing import assert_frame_equal

import forestock
from forestock.demand.neural import hub, pretrained
from forestock.messages import InputError

OLD, NEW = "a" * 40, "b" * 40
SALES = sales_of(poisson(20, 2, 40))


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server = self.server
        server.requests += 1
        if server.fault == "silent":
            server.ended.wait(30)
        if server.fault in ("silent", "hangs up"):
            return None
        *_, revision, name = self.path.split("/")
        revision = server.main if revision == "main" else revision
        file = server.revisions / revision / name
        content = file.read_bytes() if file.exists() else b""
        self.send_response(503 if server.fault == "down" else 200 if content else 404)
        if server.fault != "a login page":
            self.send_header("X-Repo-Commit", revision)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def revisions(tmp_path_factory):
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    folder = tmp_path_factory.mktemp("revisions")
    patches = {"input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16, "max_output_patches": 4}
    reading = {
        "context_length": 512,
        "use_reg_token": True,
        "quantiles": [tenth / 10 for tenth in range(1, 10)],
        **patches,
    }
    config = Chronos2CoreConfig(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, chronos_config=reading)
    for seed, revision in enumerate((OLD, NEW)):
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            Chronos2Model(config).save_pretrained(folder / revision)
    return folder


@pytest.fixture
def server(revisions, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        vars(server).update(revisions=revisions, main=OLD, fault=None, requests=0, ended=threading.Event())
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        yield server
        server.ended.set()
        server.shutdown()
    pretrained._load_pipeline.cache_clear()


def forecast(**options):
    pretrained._load_pipeline.cache_clear()  # as in a new process
    if "load" not in options:
        options = {"model": "chronos-2", "horizon": 3} | options
    return forestock.forecast(SALES, **options).table


def test_a_saved_model_keeps_its_weights_when_the_hub_moves_on(server, tmp_path):
    saved = forecast(save=tmp_path / "model")
    server.main = NEW
    assert not forecast().equals(saved)

    server.requests = 0
    assert_frame_equal(forecast(load=tmp_path / "model"), saved)
    assert server.requests == 0

    shutil.rmtree(tmp_path / "cache")  # as on another machine
    assert_frame_equal(forecast(load=tmp_path / "model"), saved)


def test_other_weights_never_stand_in_for_a_saved_model(server, tmp_path):
    forecast(save=tmp_path / "model")
    shutil.rmtree(tmp_path / "cache")
    server.main = NEW
    forecast()
    server.fault = "down"
    with pytest.raises(InputError, match=OLD):
        forecast(load=tmp_path / "model")


def test_a_model_saved_without_a_revision_takes_the_latest(server, tmp_path):
    saved = forecast(save=tmp_path / "model")
    file = tmp_path / "model" / "forestock-fit.json"
    stored = json.loads(file.read_text())
    del stored["reader"]["revision"]
    file.write_text(json.dumps(stored))
    assert_frame_equal(forecast(load=tmp_path / "model"), saved)


@pytest.mark.parametrize("fault", ["silent", "hangs up", "down", "a login page"])
def test_a_hub_that_is_away_is_asked_once_and_the_cache_serves(server, fault, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(hub, "PATIENCE", 0.2 if fault == "silent" else hub.PATIENCE)
        server.fault = fault
        with pytest.raises(InputError, match="--pretrained"):
            forecast()
    assert server.requests == 1

    server.fault = None
    online = forecast()
    monkeypatch.setattr(hub, "PATIENCE", 0.2)
    server.fault = fault
    assert_frame_equal(forecast(), online)


def test_the_best_preset_goes_on_without_the_hub(server):
    server.fault = "down"
    assert "could not be loaded" in said(forestock.forecast(SALES, preset="best", horizon=3), "blend")
    assert server.requests == 1
