"""Files with several image extensions: bands, errors, masks, bins and PSFs."""

import helpers
import numpy as np
import pytest
from astropy.io import fits

from zb3d import Cutout, SkyMap, region_statistics
from zb3d.exceptions import FormatError

SHAPE = 32, 32


def make_hdu(name, values, **cards):
    values = np.full(SHAPE, float(values)) if np.isscalar(values) else values
    return fits.ImageHDU(values, helpers.make_header(values.shape, 0.1, **cards), name)


def make_psf(fwhm):
    y, x = np.indices((21, 21)) - 10
    return 0.5 ** (4 * (x**2 + y**2) / fwhm**2)


def list_values_and_errors(cutout):
    return [(name, band.data[0, 0], band.error[0, 0]) for name, band in cutout.items()]


@pytest.fixture
def write_hdus(tmp_path):
    def write_file(*hdus):
        path = tmp_path / "image.fits"
        fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path, output_verify="ignore")
        return path

    return write_file


@pytest.mark.parametrize("has_filter_cards", [True, False])
def test_cutout_read_attaches_euclid_errors_and_psfs(write_hdus, has_filter_cards):
    hdus = []
    for level, band in enumerate(["VIS", "NIR_Y"], 1):
        cards = {"FILTER": band} if has_filter_cards else {}
        hdus += [
            make_hdu(f"{band}_FLUX", level, MAGZERO=24 + level, **cards),
            fits.ImageHDU(make_psf(2 * level), fits.Header(cards), f"{band}_PSF"),
            make_hdu(f"{band}_RMS", level / 4),
        ]
    cutout = Cutout.read(write_hdus(*hdus))
    assert list_values_and_errors(cutout) == [("vis", 1, 0.25), ("nir_y", 2, 0.5)]
    assert [band.psf.value for band in cutout.values()] == pytest.approx([0.2, 0.4], rel=0.05)
    assert cutout.color_term("vis", "nir_y") == pytest.approx(-1)


@pytest.mark.parametrize("has_filter_cards", [True, False])
def test_read_pairs_weights_by_extname_and_text_extver(write_hdus, has_filter_cards):
    hdus = []
    for level, band in enumerate(["F200W-CLEAR", "F444W-CLEAR"], 1):
        cards = {"FILTER": band} if has_filter_cards else {}
        hdus += [
            make_hdu(band, level, EXTVER="SCI", **cards),
            make_hdu(band, 4**level, EXTVER="WHT", **cards),
        ]
    path = write_hdus(*hdus)
    expected = [("f200w-clear", 1, 0.5), ("f444w-clear", 2, 0.25)]
    assert list_values_and_errors(Cutout.read(path)) == expected
    assert SkyMap.read(path, "F444W-CLEAR").error[0, 0] == 0.25


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 1, 3)])
def test_cutout_read_pairs_repeated_errors_in_order_and_shares_one_mask(write_hdus, order):
    hdus = [make_hdu("G", 1), make_hdu("ERR", 3), make_hdu("R", 2), make_hdu("ERR", 4)]
    mask = make_hdu("MASK", np.eye(32, k=1, dtype=np.int16))
    cutout = Cutout.read(write_hdus(*(hdus[index] for index in order), mask))
    assert list_values_and_errors(cutout) == [("g", 1, 3), ("r", 2, 4)]
    assert [band.mask.sum() for band in cutout.values()] == [31, 31]


@pytest.mark.parametrize(
    "names",
    [
        ["HALPHA", "HBETA"],
        ["SCI", "SCI"],
        ["", ""],
        ["FLUX", "V_STARS", "FORM_ERR_V_STARS"],
    ],
)
@pytest.mark.parametrize("read", [SkyMap.read, Cutout.read])
def test_read_rejects_ambiguous_science_hdus(write_hdus, read, names):
    path = write_hdus(*(make_hdu(name, level) for level, name in enumerate(names, 1)))
    with pytest.raises(FormatError, match=r"image\.fits: has 2 science images \(1.*`hdu`"):
        read(path)
    assert SkyMap.read(path, 2).data[0, 0] == 2


def test_cutout_read_names_unnamed_extensions_with_bands(write_hdus):
    cutout = Cutout.read(write_hdus(make_hdu("SCI", 1), make_hdu("SCI", 2)), bands="gr")
    assert [cutout[band].data[0, 0] for band in "gr"] == [1, 2]


def test_skymap_read_selects_hdu_marked_as_science(write_hdus):
    names = ["MODEL", "SCI", "ERR", "CON", "VAR_POISSON"]
    skymap = SkyMap.read(write_hdus(*(make_hdu(name, level) for level, name in enumerate(names))))
    assert (skymap.data[0, 0], skymap.error[0, 0]) == (1, 2)


def test_skymap_read_attaches_errors_and_bins_of_muse_maps(write_hdus):
    bins = np.kron(np.arange(256).reshape(16, 16), np.ones((2, 2), int))
    rng = np.random.default_rng(0)
    path = write_hdus(
        make_hdu("BIN_ID", bins.astype(float)),
        make_hdu("V_STARS", rng.normal(size=256)[bins], BUNIT="km/s"),
        make_hdu("FORM_ERR_V_STARS", 10),
        make_hdu("SIGMA_STARS", 50, BUNIT="km/s"),
        make_hdu("FORM_ERR_SIGMA_STARS", 5),
        make_hdu("HA6562_FLUX", rng.normal(size=SHAPE)),
        make_hdu("HA6562_SIGMA", 30, BUNIT="km/s"),
        make_hdu("HA6562_SIGMA_ERR", 3),
    )
    (row,) = region_statistics(SkyMap.read(path, "V_STARS"), None)
    assert row["error"].value == pytest.approx(0.625, rel=0.02)
    errors = [SkyMap.read(path, name).error[0, 0] for name in ("SIGMA_STARS", "HA6562_SIGMA")]
    assert errors == [5, 3]
    line_flux = SkyMap.read(path, "HA6562_FLUX")
    assert line_flux.bins is None and line_flux.error is None


@pytest.mark.parametrize("cards", [{}, {"INSTRUME": "LSSTComCam"}])
def test_cutout_read_masks_only_defects_of_rubin_exposure(write_hdus, cards):
    bits = np.full(SHAPE, 1 << 5, np.int32)
    bits[0, :2] = 1 << 0, 1 << 11
    planes = {"MP_BAD": 0, "MP_SAT": 1, "HIERARCH MP_DETECTED": 5, "HIERARCH MP_UNMASKEDNAN": 11}
    path = write_hdus(
        make_hdu("", 1, EXTTYPE="IMAGE", BUNIT="nJy", FILTER="r_03", **cards),
        make_hdu("", bits, EXTTYPE="MASK", **planes),
        make_hdu("", 4, EXTTYPE="VARIANCE", BUNIT="nJy**2"),
    )
    band = Cutout.read(path)["r"]
    assert np.argwhere(band.mask).tolist() == [[0, 0], [0, 1]] and band.error[1, 1] == 2
    assert band.metadata.median_psf_fwhm is None
