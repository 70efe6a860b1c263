"""The Muon optimizer."""

import pytest
import torch

from zb3d.model.muon import orthogonalize_matrices


@pytest.mark.parametrize("shape", [(16, 144), (24, 12)])
def test_orthogonalize_matrices_brings_singular_values_near_one(shape):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrix = left * torch.logspace(-6, -4, len(right)) @ right
    singular_values = left.T @ orthogonalize_matrices(matrix) @ right.T
    torch.testing.assert_close(singular_values, torch.eye(len(right)), atol=0.35, rtol=0)
