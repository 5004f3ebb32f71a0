import pickle
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file, save_file

from anollm_pipeline import AnoLLM
from anollm_pipeline.errors import UserError
from tests.model.expenses import NORMAL, fuel
from tests.tiny_models import END, write_tiny_model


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
    model = AnoLLM(steps=5).fit(NORMAL[:100])
    model.save(tmp_path)
    fuel(merchant="Esso").to_parquet(tmp_path / "row.parquet")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import sys, pandas; from anollm_pipeline import AnoLLM;"
        "print(AnoLLM.load('.').decision_function(pandas.read_parquet('row.parquet'))[0]);"
        "assert 'transformers' not in sys.modules"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert float(printed.stdout) == pytest.approx(model.decision_function(fuel(merchant="Esso"))[0], rel=1e-5)


def test_a_local_base_model_that_has_changed_is_refused(tiny_base_model, tmp_path):
    base = shutil.copytree(tiny_base_model, tmp_path / "base")
    AnoLLM(base_model=str(base), steps=5).fit(NORMAL[:100]).save(tmp_path / "model")
    weights = load_file(base / "model.safetensors")
    save_file({name: 2 * weight for name, weight in weights.items()}, base / "model.safetensors")
    with pytest.raises(UserError, match="no longer holds the base_model"):
        AnoLLM.load(tmp_path / "model")
