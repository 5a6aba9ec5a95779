import copy

import numpy as np
import pytest
import torch
from scipy.interpolate import BSpline
from torch import nn

from spilift.networks.fast_layers import use_fast_layers
from spilift.networks.lifts import SplineLayer
from spilift.networks.mamba import Mamba, selective_scan


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(("kernel", "side"), [(3, 2), (3, 26), (1, 8)])
def test_fast_convolutions_equal_torchs_own(kernel, side):
    plain = nn.Sequential(nn.Conv2d(64, 72, kernel, padding=kernel // 2, bias=False))
    fast = copy.deepcopy(plain)
    use_fast_layers(fast)
    assert not isinstance(fast[0], nn.Conv2d)
    maps, upstream = torch.randn(2, 64, side, side), torch.randn(2, 72, side, side)
    results = []
    for network in (plain, fast):
        inputs = maps.clone().requires_grad_()
        output = network(inputs)
        output.backward(upstream)
        torch.optim.SGD(network.parameters(), 0.01).step()
        results.append((output, inputs.grad, network.state_dict()["0.weight"].clone()))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    fast.load_state_dict(plain.state_dict())
    assert torch.equal(fast.state_dict()["0.weight"], plain[0].weight)


def test_the_kan_basis_is_cubic_b_splines_on_the_papers_knots():
    knots, values = np.linspace(-2.2, 2.2, 12), np.linspace(-1, 1, 41)
    expected = BSpline(knots, np.eye(8), 3)(values)
    np.testing.assert_allclose(SplineLayer(4).basis(torch.tensor(values)), expected, atol=1e-6)


def test_the_scan_equals_its_closed_form():
    signal, step, rate = torch.randn(2, 6, 3), torch.rand(2, 6, 3), -torch.rand(3, 4)
    write, read = torch.randn(2, 2, 6, 4)
    elapsed = step.cumsum(1)[:, :, None] - step.cumsum(1)[:, None]
    decay = (elapsed[..., None] * rate).exp() * torch.ones(6, 6).tril()[..., None, None]
    expected = torch.einsum("btsdn,bsd,bsn,btn->btd", decay, step * signal, write, read)
    torch.testing.assert_close(selective_scan(signal, step, rate, write, read), expected)


def test_mamba_is_causal():
    block, tokens = Mamba(16), torch.randn(1, 8, 16)
    changed = tokens.clone()
    changed[:, 5] += 1
    differs = (block(tokens) - block(changed)).abs().amax(dim=2)[0] > 0
    assert differs.tolist() == [False] * 5 + [True] * 3
