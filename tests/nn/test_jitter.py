import pytest
import torch

from galpipe.nn.encoding import Encoding
from galpipe.nn.examples import Galaxies
from galpipe.nn.jitter import Response
from galpipe.nn.prior import Prior
from galpipe.nn.recipe import FAST


def test_galaxies_move_along_a_known_power_law_and_zeros_stay_zeros():
    torch.manual_seed(0)
    omega_m, omega_b = 0.1 + 0.4 * torch.rand(5000), 0.01 + 0.08 * torch.rand(5000)
    rate = omega_m**2 / omega_b * 10 ** (0.05 * torch.randn(5000)) * (torch.rand(5000) < 0.7)
    values, prior = torch.stack([rate, omega_b], 1), Prior(torch.tensor([0.1]), torch.tensor([0.5]))
    encoding, rows = Encoding.fit(values, torch.tensor([True, True]), FAST), torch.arange(5000)
    galaxies = Galaxies(encoding(values), prior.scale(omega_m[:, None]), torch.ones(5000), 0 * rows, rows, rows)

    response = Response.fit(galaxies, encoding, prior, given=torch.tensor([1]), held=rows[:0])
    x, y = response.jitter(galaxies.x, galaxies.y, 0.5)
    (log_rate, log_omega_b, flag), before = encoding.decode(x).T, encoding.features(values)
    residual = log_rate - 2 * (0.1 + 0.4 * y[:, 0]).log10() + log_omega_b
    assert residual[rate > 0].std() == pytest.approx(0.05, rel=0.1)
    assert torch.allclose(log_rate[rate == 0], before[rate == 0, 0], atol=1e-3) and torch.allclose(
        flag, before[:, 2], atol=1e-3
    )
    assert 0 <= y.min() <= y.max() <= 1 and (y - galaxies.y).std() > 0.1
