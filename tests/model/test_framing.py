"""The network input is fitted to the galaxy, independently of the image's extent."""

from dataclasses import replace

import numpy as np
import pytest
from astropy import units as u
from PIL import Image

import zb3d
from zb3d import SkyMap, predict, simulate
from zb3d.model import PAPER, Predictor, UNet


def compute_correlation(first, second):
    return np.corrcoef(np.nan_to_num(first).ravel(), np.nan_to_num(second).ravel())[0, 1]


def pad_with_noise(galaxy, margin, shift=0):
    flux = galaxy.cutout.flux("r")
    padded = np.random.default_rng(0).normal(0, 0.004, np.add(flux.shape, 2 * margin))
    padded[margin : margin + len(flux), margin + shift : margin + shift + len(flux)] = flux
    wcs = galaxy.cutout.wcs.deepcopy()
    wcs.wcs.crpix += (margin + shift, margin)
    return SkyMap(padded, wcs)


@pytest.mark.parametrize(("margin", "shift"), [(0, 0), (150, 50), (900, 0)])
def test_predict_framing_is_independent_of_cutout_size(galaxy, margin, shift):
    maps = predict(pad_with_noise(galaxy, margin, shift))
    assert 1.2 < maps.shape[0] / 2 * maps.grid.scale / galaxy.disk.r90.value < 2.2
    assert maps.grid.compute_separation(galaxy.cutout.grid) < 0.5 and not maps.meta["flags"]
    assert compute_correlation(maps.spiral, galaxy.true_map(maps.grid).spiral) > 0.85


def test_predict_framing_ignores_background_gradient_and_bright_star(galaxy):
    clean = pad_with_noise(galaxy, 300)
    y, x = np.indices(clean.shape) - clean.shape[0] / 2
    star = 300 / (1 + ((x - 90) ** 2 + (y + 40) ** 2) / 9) ** 2.5
    contaminated = predict(clean.with_data(clean.data + 5 + 1e-4 * x + star))
    assert contaminated.grid.scale == pytest.approx(predict(clean).grid.scale, rel=0.2)


@pytest.mark.parametrize("width_ratio", [0.22, 3], ids=["cropped", "padded"])
def test_predict_frames_rgb_image_of_any_extent(galaxy, width_ratio):
    image, truth = galaxy.cutout.rgb(), galaxy.true_map(galaxy.cutout.grid).spiral
    margin = round(len(image) * abs(1 - width_ratio) / 2)
    if width_ratio < 1:
        image, truth = (plane[margin:-margin, margin:-margin] for plane in (image, truth))
    else:
        image = np.pad(image, ((margin, margin), (margin, margin), (0, 0)), constant_values=18)
        truth = np.pad(truth, margin)
    for zoom in (None, 1):
        maps = predict(image, origin="lower", zoom=zoom)
        low, high = ((len(truth) + sign * maps.meta["input_pixels_across"]) / 2 for sign in (-1, 1))
        expected = Image.fromarray(truth).resize(maps.shape, box=(low, low, high, high))
        assert compute_correlation(maps.spiral, expected) > 0.8
        assert low == pytest.approx(0) if zoom or width_ratio < 1 else low > 0.4 * len(truth)


def test_predict_uses_field_of_view(galaxy):
    maps = predict(galaxy.cutout, field_of_view=50 * u.arcsec, zoom=0.8)
    assert 224 * maps.grid.scale == pytest.approx(40)
    maps = predict(galaxy.cutout.rgb(), field_of_view=100 * u.pix, zoom=1)
    assert maps.meta["input_pixels_across"] == 100
    with pytest.raises(ValueError, match="field_of_view"):
        predict(galaxy.cutout, field_of_view=1 * u.deg)


def test_paper_architecture_uses_galaxy_zoo_frame(galaxy):
    paper = Predictor(UNet(replace(PAPER, widths=(4,) * 4)))(galaxy.cutout)
    assert paper.grid.scale == pytest.approx(predict(galaxy.cutout, zoom=0.65).grid.scale, rel=0.02)
    assert paper.grid.scale > 1.2 * predict(galaxy.cutout).grid.scale


def test_predict_gives_empty_masks_for_isolated_star():
    field = simulate.galaxy(2, magnitude=40, stars=0, neighbors=0).cutout["r"]
    y, x = np.indices(field.shape) - field.shape[0] / 2
    for offset in (0, 50):
        star = 50 * np.exp(-((x - offset) ** 2 + y**2) / 8)
        masks = predict(field.with_data(field.data + star)).threshold()
        assert not masks.spiral.any() and not masks.bar.any()


@pytest.mark.filterwarnings("ignore:.*the non-zero background")
def test_predict_separates_two_arms_in_m51(data):
    for name in ("dss/m51.fits", "kpno/M51.fits"):
        maps = predict(data / "other_surveys" / name)
        arms = zb3d.measure_arms(maps)
        # Its inclination is under about 20 degrees, although tides have elongated its isophotes.
        face_on = zb3d.measure_arms(maps, arms.disk.replace(axis_ratio=1))
        coverage = (face_on.log_polar > maps.threshold().levels["spiral"]).mean(axis=1)
        assert arms.n_arms == 2 and np.mean(coverage > 0.75) < 0.1
