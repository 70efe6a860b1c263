"""Preprocessing depends on the values of the bands, and not on object identity or call order."""

import pickle

import numpy as np
import pytest
from astropy import units as u

import zb3d

EQUIVALENT_MAPS = {
    "identity": lambda band: band,
    "multiplied": lambda band: band * 1,
    "sliced": lambda band: band[:, :],
    "converted": lambda band: band.to(band.unit),
    "constructed": zb3d.SkyMap,
    "renamed": lambda band: band.renamed("other"),
    "pickled": lambda band: pickle.loads(pickle.dumps(band)),
}


@pytest.fixture(scope="module", params=["real", "simulated"])
def inputs(request, galaxy):
    """A function that returns a new cutout, with that galaxy's masks and disk."""
    if request.param == "simulated":
        return (
            lambda: zb3d.Cutout(dict(galaxy.cutout)),
            galaxy.segmentation.threshold(),
            galaxy.disk,
        )
    data = request.getfixturevalue("data")
    path = data / "legacy" / "spiral_a.fits"
    masks = zb3d.SegmentationMap.read(data / "standin_maps" / "spiral_a.fits").threshold()
    return lambda: zb3d.Cutout.read(path), masks, zb3d.Disk.measure(zb3d.Cutout.read(path))


def measure_contrast(skymap, masks, disk):
    contrast = zb3d.arm_contrast(skymap, masks, disk, bins=1, n_rotations=0)
    return [contrast.value.value, contrast.error.value]


@pytest.mark.parametrize("step", [1, -1])
def test_equivalent_maps_give_equal_contrasts_in_any_order(inputs, step):
    read_cutout, masks, disk = inputs
    expected, band = measure_contrast(read_cutout()["r"], masks, disk), read_cutout()["r"]
    for name, derive in list(EQUIVALENT_MAPS.items())[::step]:
        assert measure_contrast(derive(band), masks, disk) == pytest.approx(expected, 1e-9), name


@pytest.mark.parametrize(
    "derive", [lambda r: r * 1000, lambda r: r.to(u.mgy), lambda r: r + 0.5 * r.unit]
)
def test_contrast_is_invariant_to_gain_and_background(inputs, derive):
    read_cutout, masks, disk = inputs
    band = read_cutout()["r"]
    expected = measure_contrast(band, masks, disk)
    assert measure_contrast(derive(band), masks, disk) == pytest.approx(expected, 2e-3)


def test_ratio_of_derived_bands_equals_ratio_of_bands(inputs):
    read_cutout, masks, disk = inputs
    g, r = (read_cutout()[name] for name in "gr")
    expected = measure_contrast(g / r, masks, disk)
    assert measure_contrast((g * 1) / r[:, :], masks, disk) == pytest.approx(expected, 1e-6)


def test_earlier_search_does_not_change_preprocessing(inputs):
    read_cutout, _, disk = inputs
    cutout = read_cutout()
    zb3d.Disk.measure(cutout, near=np.add(cutout.grid.center_pixel, 9))
    expected = read_cutout().cleaned(disk)["g"].filled()
    np.testing.assert_array_equal(cutout.cleaned(disk)["g"].filled(), expected)
