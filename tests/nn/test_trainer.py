import logging
from dataclasses import replace

import numpy as np
import pytest
import torch

from galpipe.nn import trainer as trainer_module
from galpipe.nn.adam import Adam
from galpipe.nn.cuda import graphed
from galpipe.nn.examples import withheld
from galpipe.nn.losses import likelihood_loss, moment_loss
from galpipe.nn.network import dropout
from galpipe.nn.posterior import Gaussian
from galpipe.nn.recipe import FAST, PAPER
from galpipe.nn.tensors import moved
from galpipe.nn.trainer import Diverged, Trainer
from tests.nn import problems

RECIPES = pytest.mark.parametrize("recipe", [FAST, PAPER], ids=["fast", "paper"])
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def small(recipe=FAST, device="cpu", **changes):
    settings = recipe.settings({"width": 16, "epochs": 1, "dropout": 0.2} | changes)
    return Trainer(problems.Problem(recipe).examples(device), settings, recipe)


@pytest.mark.slow
@RECIPES
@DEVICES
def test_an_analytic_posterior_is_recovered(recipe, device):
    problem = problems.Problem(recipe, simulations=60_000)
    settings = recipe.settings({"width": 64} | ({"dropout": 0, "epochs": 20} if recipe is PAPER else {}))
    trainer = Trainer(problem.examples(device), settings, recipe)
    trainer.run()
    test = problems.draw(2000, seed=2)
    found = trainer.network.cpu().each(problem.encoding(test.x)).mixed()
    found = Gaussian(problem.prior.restore(found.mean), problem.prior.width * found.std)
    true = problems.posterior(test.x)
    assert ((found.mean - true.mean) / true.std).square().mean().sqrt() < 0.1
    assert (found.std / true.std - 1).square().mean().sqrt() < 0.08


def test_losses_match_values_worked_by_hand():
    mean, std, truth = (torch.tensor([[[a], [b]]]) for a, b in [(0.0, 0.0), (1.0, 2.0), (2.0, 1.0)])
    assert moment_loss(Gaussian(mean, std), truth).item() == pytest.approx(np.log((4 + 1) / 2) + np.log((9 + 9) / 2))
    assert likelihood_loss(Gaussian(mean, std), truth).item() == pytest.approx(
        (2 + 0.125 + np.log(2) + np.log(2 * np.pi)) / 2
    )


@RECIPES
def test_forward_loss_and_backward_run_on_the_meta_device_and_so_never_read_a_value(recipe):
    examples = problems.Problem(recipe).examples()
    examples = replace(examples, train=moved(examples.train, "meta"))
    trainer = Trainer(examples, recipe.settings({"dropout": 0.2}), recipe)
    assert [(g.shape, g.is_meta) for g in trainer.gradients()] == [(weight.shape, True) for weight in trainer.weights]


def test_bfloat16_learns_the_same_and_keeps_its_outputs_in_float32():
    plain, halved = small(dropout=0), small(dropout=0)
    plain.bfloat16, halved.bfloat16 = False, True
    assert 0 < abs(halved.run() - plain.run()) < 0.02
    posterior = halved.network(halved.valid.x.expand(halved.settings.members, -1, -1), True)
    assert posterior.mean.dtype == posterior.std.dtype == torch.float32


def test_adam_is_torchs():
    ours, theirs = (torch.linspace(-1, 1, 12).view(3, 4).requires_grad_() for _ in range(2))
    adam, reference = Adam([ours], (0.5, 0.999), 0.1), torch.optim.AdamW([theirs], 0.01, (0.5, 0.999), weight_decay=0.1)
    for step in range(5):
        theirs.grad = (theirs.detach() + step).sin()
        adam.step([theirs.grad], torch.tensor(0.01))
        reference.step()
    assert torch.allclose(ours, theirs)


@pytest.mark.parametrize("rate", [0.05, 0.2, 0.8])
def test_dropout_drops_its_share_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = dropout(torch.ones(3, 1001, 333), rate)
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.004)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    again = dropout(torch.ones(3, 1001, 333), rate)
    assert ((dropped == 0) & (again == 0)).float().mean() == pytest.approx(rate**2, abs=0.004)  # independent


def test_batches_follow_the_weights_and_leave_out_each_members_simulations():
    examples = problems.Problem(FAST, simulations=100, size=20).examples()
    examples = replace(examples, train=replace(examples.train, weight=torch.tensor([1.0, 3.0]).repeat(1000)))
    trainer = Trainer(examples, FAST.settings({"epochs": 80}), FAST)
    drawn = []
    for number in range(trainer.laps):
        trainer.draw_batches(number)
        drawn.append(trainer.batches.transpose(0, 1).flatten(1).clone())
    for rows, hidden in zip(
        torch.cat(drawn, 1), withheld(examples.train.simulation, trainer.settings.members), strict=True
    ):
        assert hidden.sum() == 200 and not hidden[rows].any() and len(rows.unique()) == 1800
        assert (rows % 2).float().mean() == pytest.approx(0.75, abs=0.01)


@DEVICES
def test_a_resumed_training_ends_as_an_unbroken_one(tmp_path, monkeypatch, device):
    def interrupt(number, loss):
        if number == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer_module, "CHECKPOINT_SECONDS", 0)
    unbroken, resumed, laps = small(device=device), small(device=device), []
    with pytest.raises(KeyboardInterrupt):
        small(device=device).run(interrupt, tmp_path / "checkpoint")
    assert resumed.run(lambda number, loss: laps.append(number), tmp_path / "checkpoint") == unbroken.run()
    assert laps == [4, 5, 6, 7] and all(map(torch.equal, resumed.weights, unbroken.weights))


def test_divergence_is_reported():
    with pytest.raises(Diverged):
        small(learning_rate=1e30).run()


def refuse(step):
    raise RuntimeError("capture is not possible")


@pytest.mark.parametrize(
    ("capture", "warning"),
    [
        (lambda step: lambda: step(), None),
        (lambda step: lambda: None, "differ"),
        (lambda step: lambda: [step(), step()], "differ"),
        (lambda step: lambda: step.__self__.weights[0].detach().fill_(torch.nan), "differ"),
        (refuse, "not possible"),
    ],
)
def test_a_replay_is_used_only_if_it_matches_eager_steps(caplog, capture, warning):
    trainer = small()
    trainer.draw_batches(0)
    before = [tensor.clone() for tensor in trainer.state]
    with caplog.at_level(logging.WARNING):
        step = graphed(trainer.step, trainer.state, capture)
    assert all(map(torch.equal, before, trainer.state))
    assert (step == trainer.step) == bool(warning) and (warning in caplog.text if warning else not caplog.text)


@needs_gpu
def test_training_goes_on_after_a_capture_that_fails():
    def synchronising_step():
        trainer.step()
        trainer.steps_taken.item()

    trainer = small(device="cuda", epochs=8)
    trainer.draw_batches(0)
    assert graphed(synchronising_step, trainer.state) is synchronising_step
    synchronising_step()
    assert trainer.steps_taken.item() == 1 and torch.cuda.current_stream() == torch.cuda.default_stream()


@needs_gpu
@RECIPES
def test_a_step_replays_as_a_cuda_graph_without_synchronising(recipe):
    trainer = small(recipe, "cuda", epochs=8)
    trainer.draw_batches(0)
    assert graphed(trainer.step, trainer.state) != trainer.step
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.step()
    finally:
        torch.cuda.set_sync_debug_mode("default")
