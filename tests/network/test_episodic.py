import numpy as np
import pytest
import torch

from camn.network.episodic import EpisodicMemory


def by_the_paper(episode, x, episodes):
    """Equations 3 and 4, one patch and one pair at a time, in the paper's symbols."""
    p = {name: value.numpy() for name, value in episode.state_dict().items()}
    w_a, b = p["score_reference.weight"], p["score_reference.bias"]
    v_a, u_a, w_b = p["score_context.weight"], p["score_memory.weight"], p["score_weights"]
    u_hx, z_h = p["update_reference.weight"], p["update_reference.bias"]
    u_hc, u_hh = p["update_context.weight"], p["update_memory.weight"]
    n = len(x)
    h, alpha = np.zeros((episodes + 1, *x.shape)), np.zeros((episodes + 1, n, n))
    h[0] = x
    for t in range(1, episodes + 1):
        for i in range(n):
            z = [w_b @ np.tanh(w_a @ x[i] + v_a @ x[j] + u_a @ h[t - 1, i] + b) for j in range(n)]
            alpha[t, i] = np.exp(z) / np.exp(z).sum()
            c = sum(alpha[t, i, j] * x[j] for j in range(n))
            h[t, i] = np.maximum(0, u_hx @ x[i] + u_hc @ c + u_hh @ h[t - 1, i] + z_h)
    return h, alpha[1:]


@pytest.mark.parametrize(("patches", "episodes"), [(1, 1), (7, 5), (100, 3)])
def test_matches_a_literal_loop_over_the_equations(patches, episodes):
    torch.manual_seed(0)
    block = EpisodicMemory(6, 4, episodes).double().requires_grad_(False)
    x = torch.randn(2, patches, 6, dtype=torch.float64)
    memories, attentions = block(x, x)
    for picture in range(2):
        h, alpha = by_the_paper(block.episode, x[picture].numpy(), episodes)
        np.testing.assert_allclose(torch.stack(memories)[:, picture], h, atol=1e-10)
        np.testing.assert_allclose(torch.stack(attentions)[:, picture], alpha, atol=1e-10)


def test_episodes_share_their_weights():
    one, five = (sum(p.numel() for p in EpisodicMemory(6, 4, t).parameters()) for t in (1, 5))
    assert one == five


def test_no_episodes_is_the_identity_with_no_weights():
    block, x = EpisodicMemory(6, 4, 0), torch.randn(1, 5, 6)
    (memory,), attentions = block(x, x)
    assert torch.equal(memory, x)
    assert attentions == []
    assert list(block.parameters()) == []
