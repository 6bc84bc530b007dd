from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM

from retcal_assets.engines.chat import Chat
from retcal_assets.engines.transformers import packed
from retcal_assets.engines.transformers.sampling import Sampler
from retcal_assets_tests.engines.support import answer, figures, ranked, screen, seeded, spec_for


def test_likelihoods_are_those_of_one_plain_pass(base, monkeypatch):
    spec, model, expected = spec_for(base), AutoModelForCausalLM.from_pretrained(base), []
    for prompt in ranked():
        for ids, start in Chat(spec).continued(prompt):
            loss = model(torch.tensor([ids]), labels=torch.tensor([[-100] * start + ids[start:]])).loss
            expected.append(-loss.item() * (len(ids) - start))
    assert figures(answer(spec, ranked())) == pytest.approx(expected, abs=1e-3)
    monkeypatch.setattr(packed, "MODEL_TYPES", frozenset())
    assert figures(answer(spec, [screen()[0], *ranked()])[1:]) == pytest.approx(expected, abs=1e-3)


def test_a_sampled_reply_follows_from_its_seed_alone(base, monkeypatch):
    spec = spec_for(base, temperature=2)
    replies = answer(spec, seeded(0))
    assert replies == answer(replace(spec, batch_size=1), seeded(0)[::-1])[::-1] != answer(spec, seeded(100))
    assert answer(replace(spec, top_p=1e-6), seeded(0)) == answer(spec_for(base)) != replies
    monkeypatch.setattr(packed, "MODEL_TYPES", frozenset())
    assert answer(spec, seeded(0)) == replies


def test_tokens_come_at_their_chances(base):
    sampler = Sampler(spec_for(base, temperature=0.5, top_p=0.85), [1])
    logits = torch.tensor([[0.6, 0.3, 0.1]]).log().repeat(4000, 1) / 2
    shares = sampler.choose(logits, [0] * 4000).bincount(minlength=3) / 4000
    assert shares.tolist() == pytest.approx([2 / 3, 1 / 3, 0], abs=0.02)
