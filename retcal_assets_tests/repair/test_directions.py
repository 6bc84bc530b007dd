"""A heal changes what a layer does with the user's data, and leaves other inputs alone."""

import pytest
import torch

from retcal_assets.engines.healing import directions
from retcal_assets.engines.healing.teachers import Encoded

WIDTH = 8
OURS, OTHERS = slice(0, 3), slice(3, WIDTH)


class Model(torch.nn.Module):
    """Token n is the nth direction. Two layers read it, and a third is never reached."""

    device = "cpu"

    def __init__(self):
        super().__init__()
        self.query, self.key, self.idle = (torch.nn.Linear(WIDTH, 2) for _ in range(3))

    def forward(self, input_ids, **_):
        inputs = torch.eye(WIDTH)[input_ids]
        return self.query(inputs) + self.key(inputs)


@pytest.fixture(params=[2048, 3], ids=["whole", "in blocks"])
def found(request, monkeypatch):
    monkeypatch.setattr(directions, "_BLOCK", request.param)
    taught, held = (Encoded([0, 0, 0], list(range(WIDTH))[part] * 20) for part in (OURS, OTHERS))
    held = held._replace(reply=[*held.reply, 0])
    return directions.measure(Model(), ["query", "key", "idle"], [taught], [held])


def test_a_narrowed_change_keeps_only_what_the_users_data_reads(found):
    assert found.keys() == {"query", "key"}
    assert found["key"] is found["query"]
    narrowed = found["query"].narrowed(torch.ones(2, WIDTH))
    assert narrowed[:, OURS].min() > 0.85
    assert narrowed[:, OTHERS].abs().max() < 0.01


def test_steered_training_takes_short_steps_where_other_prompts_live(found):
    matrix = torch.nn.Parameter(torch.zeros(2, WIDTH))
    optimizer = torch.optim.AdamW([matrix], lr=0.1, weight_decay=0)
    directions.steer(optimizer, {matrix: found["query"]})
    matrix.sum().backward()
    optimizer.step()
    assert matrix.max() < 0
    assert matrix[:, 1].abs().min() > 5 * matrix[:, OTHERS].abs().max()
