import torch

from anollm_pipeline.model.network.prefixes import sorted_passes


def test_each_distinct_prefix_is_kept_once_and_comes_back_to_its_rows():
    cells = torch.randint(3, (200, 5), generator=torch.Generator().manual_seed(0))
    order = torch.tensor([3, 0, 4, 1, 2])
    [(rows, prefixes)] = sorted_passes(torch.nn.functional.pad(cells[:, order[:-1]], (1, 0)), size=200)
    assert sorted(rows.tolist()) == list(range(200))
    read = cells[rows][:, order].tolist()
    names = torch.tensor([[hash(tuple(row[:position])) for position in range(5)] for row in read])
    assert sorted(prefixes.distinct(names).tolist()) == names.unique().tolist()
    assert torch.equal(prefixes.for_rows(prefixes.distinct(names)), names)
