import numpy as np
import pytest
from astropy import units as u

from zb3d import Cutout, SegmentationMap, SkyMap, check_alignment, simulate
from zb3d.exceptions import AlignmentError
from zb3d.segmentation.flips import Flip


@pytest.mark.parametrize("flip", list(Flip)[1:])
def test_check_alignment_detects_and_corrects_each_flip(galaxy, flip):
    misaligned = galaxy.segmentation.moved(flip)
    alignment = check_alignment(misaligned, galaxy.cutout)
    with pytest.raises(AlignmentError, match="flip"):
        alignment.require()
    np.testing.assert_array_equal(alignment.apply(misaligned).spiral, galaxy.segmentation.spiral)


@pytest.mark.parametrize("kind", ["cutout", "ifu"])
def test_check_alignment_detects_and_corrects_shift(galaxy, kind):
    data = getattr(galaxy, kind)
    assert check_alignment(galaxy.segmentation, data).status == "ok"
    misaligned = galaxy.segmentation.moved(offset=[2, -1] * u.arcsec)
    alignment = check_alignment(misaligned, data)
    assert alignment.status == "mismatch" and alignment.shift == pytest.approx((-2, 1), abs=0.3)
    assert check_alignment(alignment.apply(misaligned), data).status == "ok"


def test_mismatch_with_another_galaxy_is_not_correctable(galaxy):
    unrelated_map = simulate.galaxy(
        9, ra=galaxy.truth.ra, dec=galaxy.truth.dec, stars=8
    ).segmentation
    alignment = check_alignment(unrelated_map, galaxy.cutout)
    assert alignment.status == "mismatch" and not alignment.correctable


def test_check_alignment_is_inconclusive_without_image_or_structure(galaxy):
    segmentation = galaxy.segmentation
    without_image = SegmentationMap(segmentation.spiral, segmentation.bar, segmentation.wcs)
    assert check_alignment(without_image, galaxy.cutout).status == "inconclusive"
    spheroid = simulate.galaxy(1, bulge_fraction=1, axis_ratio=1, stars=0, neighbors=0, noise=0)
    assert check_alignment(spheroid.segmentation, spheroid.cutout).status == "inconclusive"


@pytest.mark.parametrize("name", ["spiral_a", "ring"])
def test_check_alignment_accepts_real_map_and_detects_its_flip(data, name):
    segmentation = SegmentationMap.read(data / "standin_maps" / f"{name}.fits")
    cutout = Cutout.read(data / "legacy" / f"{name}.fits")
    assert check_alignment(segmentation, cutout).status == "ok"
    assert check_alignment(segmentation.moved("up-down"), cutout).flip == "up-down"


@pytest.mark.parametrize(("mirrored_fraction", "status"), [(0.6, "inconclusive"), (1, "mismatch")])
def test_tracer_needs_strong_evidence_for_mismatch(mirrored_fraction, status):
    galaxy = simulate.galaxy(4, n_arms=2, axis_ratio=0.6, position_angle=45, stars=0)
    flux = galaxy.cutout["r"].filled(0)
    values = (1 - mirrored_fraction) * flux + mirrored_fraction * flux[:, ::-1]
    tracer = SkyMap(values, galaxy.cutout.grid)
    assert check_alignment(galaxy.segmentation, tracer).status == status
