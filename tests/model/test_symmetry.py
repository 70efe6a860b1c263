import pytest
import torch

from zb3d.model.symmetry import apply_symmetries, find_canonical_symmetries

SYMMETRIES = torch.arange(8)


@pytest.fixture
def copies():
    image = torch.rand(1, 2, 16, 16, generator=torch.Generator().manual_seed(0))
    return apply_symmetries(image.expand(8, -1, -1, -1), SYMMETRIES)


def test_apply_symmetries_flips_then_rotates_and_has_inverse(copies):
    torch.testing.assert_close(copies[5], copies[0].flip(2).rot90(1, (1, 2)))
    assert (apply_symmetries(copies, SYMMETRIES, inverse=True) == copies[0]).all()


def test_all_copies_have_one_canonical_image(copies):
    canonical = apply_symmetries(copies, find_canonical_symmetries(copies))
    assert (canonical == canonical[0]).all()
