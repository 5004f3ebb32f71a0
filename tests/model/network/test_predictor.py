import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from anollm_pipeline import AnoLLM
from anollm_pipeline.profile.cells import Cells
from tests.model.expenses import NORMAL, expenses, fuel, quick


def test_three_hundred_columns():
    rng = np.random.default_rng(0)
    model, row = quick(rng.normal(size=(100, 300)), steps=4), rng.normal(size=(1, 300))
    row[0, -1] = 15
    assert model.explain(row).shape == (1, 300)
    assert model.reasons(row)[0].startswith("KN is 15.00")


@pytest.mark.parametrize("binning", ["equal_width", "quantile", "language", "none"])
def test_the_other_binnings_work_with_one_position_for_each_cell(binning):
    model = quick(NORMAL[:400], binning=binning)
    assert model.reasons(fuel(amount=1e6))[0].startswith("amount is 1,000,000.00 (expected ")


def test_fast_tunes_the_pretrained_layers_by_a_low_rank_change(tiny_base_model):
    model = AnoLLM(base_model=str(tiny_base_model), steps=20, lora_rank=2).fit(NORMAL[:300])
    pretrained = load_file(tiny_base_model / "model.safetensors")["model.layers.1.self_attn.o_proj.weight"]
    tuned = model.scorer_.predictor.network.body[1].attention_out.weight
    ranks = [torch.linalg.matrix_rank(tuned - heads, rtol=1e-3) for heads in pretrained.chunk(2, dim=1)]
    assert min(ranks) == 2  # from the one group of heads that was kept


def test_one_mistyped_training_value_does_not_blunt_the_other_columns():
    wrong, shares = expenses(300, seed=6).assign(amount=lambda rows: 6 * rows["amount"]), []
    for typo in range(8):
        rows = NORMAL[:400].astype({"items": float})
        rows.loc[typo, "items"] = 5e7
        shares.append(quick(rows).predict(wrong).mean())
    assert min(shares) > 0.7 * quick(NORMAL[:400]).predict(wrong).mean() > 0.2


@pytest.mark.parametrize("rows", [expenses(900, seed=3), fuel(40)], ids=["varied", "all alike"])
def test_rows_that_share_their_first_cells_get_the_losses_that_each_gets_alone(rows, monkeypatch):
    monkeypatch.setattr("anollm_pipeline.model.network.predictor._PASS_NUMBERS", 100_000)  # several passes
    model = quick(NORMAL[:400])
    encoded = model.scorer_.encode(Cells(model.schema_.apply(rows)))
    alone = [encoded.take(np.array([row])).prediction for row in range(0, len(rows), 13)]
    together = encoded.prediction.take(np.arange(0, len(rows), 13))
    np.testing.assert_allclose(np.concatenate([one.losses for one in alone], 1), together.losses, atol=1e-4)
    torch.testing.assert_close(
        torch.cat([one.states for one in alone], 2), together.states, atol=1e-4, rtol=0
    )
