"""Batch assembly and augmentation."""

from dataclasses import replace

import numpy as np
import torch

from zb3d.model import PAPER, Recipe
from zb3d.model.augment import make_batch

TINY = replace(PAPER, widths=(8, 8, 8, 8), size=32)
CPU = torch.device("cpu")


def make_generator():
    return torch.Generator().manual_seed(0)


def test_make_batch_transforms_maps_with_images(blobs):
    images, targets, labelled = make_batch(blobs, Recipe(TINY), CPU, make_generator())
    torch.testing.assert_close(images[:, 0], targets[:, 0], atol=0.03, rtol=0)
    assert not torch.allclose(images, make_batch(blobs, Recipe(TINY), CPU)[0], atol=0.1)
    assert labelled[0].tolist() == [1, 0]


def test_make_batch_preserves_order_and_flips_rows_for_mixed_sizes(blobs):
    def upsample_example(example):
        return replace(
            example,
            picture=example.picture.repeat(2, 0).repeat(2, 1),
            maps=example.maps.repeat(2, 1).repeat(2, 2),
        )

    recipe = Recipe(replace(TINY, size=48))
    uncropped = [replace(example, zoom=1) for example in blobs]
    mixed = [
        upsample_example(example) if index % 3 else example
        for index, example in enumerate(uncropped)
    ]
    expected = torch.tensor(
        np.array([example.maps[:, ::-1] for example in blobs]) / np.float32(255)
    )
    torch.testing.assert_close(make_batch(mixed, recipe, CPU)[1], expected, atol=1e-4, rtol=0)


def test_make_batch_augments_each_example_independently_on_device(blobs):
    recipe = Recipe(TINY, distort=True, vary_exposure=True)
    images, targets, _ = make_batch(blobs[:1] * 8, recipe, CPU, make_generator())
    assert len(targets.unique(dim=0)) == len(images[:, 0, 0, 0].unique()) == 8
    assert all(tensor.is_meta for tensor in make_batch(blobs, recipe, torch.device("meta")))


def test_make_batch_window_is_central_crop(blobs):
    full = Recipe(TINY, distort=True)
    targets_by_recipe = (
        make_batch(blobs, recipe, CPU, make_generator())[1]
        for recipe in (full, replace(full, window=16))
    )
    torch.testing.assert_close(next(targets_by_recipe)[..., 8:24, 8:24], next(targets_by_recipe))
