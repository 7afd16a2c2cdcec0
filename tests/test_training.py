"""The shared training loop."""

import pytest
import torch

from forestock import training
from forestock.messages import InputError
from forestock.training import Optimiser, Schedule, seeded, train


def line():
    with seeded(0):
        network = torch.nn.Linear(3, 1)
        x = torch.randn(64, 3)
    return network, lambda step: ((network(x)[:, 0] - x @ torch.tensor([1.0, -2, 3])) ** 2).mean()


def test_steps_equal_those_of_torch():
    ours, our_loss = line()
    theirs, their_loss = line()
    optimiser = Optimiser(ours.parameters(), 0.1, 2)
    reference = torch.optim.AdamW(theirs.parameters(), 0.1)
    reference.param_groups[0]["weight_decay"] = 0.1
    for step in range(40):
        optimiser.descend(our_loss(step), 0.1)
        reference.zero_grad()
        their_loss(step).backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 2)
        reference.step()
    assert torch.allclose(ours.weight, theirs.weight, atol=1e-4)


def test_it_stops_early_in_its_best_state():
    network, loss = line()
    scores = iter([3.0, 1.0, 2.0, 2.0, 0.0])
    seen = []
    epochs = []

    def check():
        seen.append(network.weight.clone())
        return next(scores)

    trained = train(network, loss, Schedule(100, 5, 0.1, patience=2), check, before_epoch=epochs.append)
    assert (trained.steps, trained.best, epochs) == (20, 1.0, [0, 1, 2, 3])
    assert torch.equal(network.weight, seen[1]) and not torch.equal(seen[1], seen[3])


def test_averaged_weights_do_not_follow_the_last_batches():
    def final(averaged):
        network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(network.weight)
        loss = lambda step: ((network.weight - (step // 20 % 2 * 2 - 1)) ** 2).sum()
        train(network, loss, Schedule(200, 50, 0.2, anneal=False, averaged=averaged))
        return abs(network.weight.item())

    assert final(100) < 0.1 < 0.3 < final(0)


def test_the_time_budget_ends_it():
    trained = train(*line(), Schedule(10**9, 10**9, minutes=0.001))
    assert trained.out_of_time and 0 < trained.steps < 10**9


@pytest.mark.parametrize("spoil", [lambda loss: loss * torch.nan, lambda loss: (loss * 0).sqrt()])
def test_a_loss_or_gradient_that_is_no_number_never_reaches_the_weights(spoil):
    network, loss = line()
    with pytest.raises(InputError, match="diverged"):
        train(network, lambda step: spoil(loss(step)) if step == 3 else loss(step), Schedule(10, 5))
    assert network.weight.isfinite().all()


def test_it_learns_and_its_weights_come_back(tmp_path):
    network, loss = line()
    fresh, _ = line()
    train(network, loss, Schedule(200, 50, 0.1))
    training.save_weights(network.state_dict(), tmp_path)
    training.restore(fresh.state_dict(), training.read_weights(tmp_path))
    assert fresh.weight.detach()[0].tolist() == pytest.approx([1, -2, 3], abs=0.02)
