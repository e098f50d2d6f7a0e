import pytest
import torch

from harstream_models.methods.descent import MaskedAdamW


def test_the_optimiser_is_adamw_where_it_may_move():
    ours, theirs = (torch.nn.Parameter(torch.tensor([1.0, -2.0, 3.0])) for _ in range(2))
    masked = MaskedAdamW({ours: torch.tensor([True, False, True])}, 0.05, weight_decay=0.3)
    reference = torch.optim.AdamW([theirs], lr=0.05, betas=(0.9, 0.99), weight_decay=0.3)
    for _ in range(20):
        masked.step((ours - 5).square().sum())
        reference.zero_grad()
        (theirs - 5).square().sum().backward()
        reference.step()
    assert ours.tolist() == pytest.approx([theirs[0].item(), -2.0, theirs[2].item()], abs=1e-4)
