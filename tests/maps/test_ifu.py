"""Reading of MaNGA and SAMI maps."""

import json

import helpers
import numpy as np
import pytest
from astropy import units as u
from astropy.io import fits

from zb3d import Cube, IFUMaps, SkyMap, region_statistics
from zb3d.exceptions import FormatError


def test_read_manga_maps_matches_fits_extensions(maps_file):
    maps = IFUMaps.read(maps_file)
    with fits.open(maps_file) as raw:
        halpha = maps["Halpha"]
        np.testing.assert_array_equal(halpha.data, raw["EMLINE_GFLUX"].data[18])
        invalid = (raw["EMLINE_GFLUX_MASK"].data[18] != 0) | (
            raw["EMLINE_GFLUX_IVAR"].data[18] == 0
        )
        np.testing.assert_array_equal(halpha.mask, invalid)
        sigma, correction = raw["STELLAR_SIGMA"].data[21, 21], raw["STELLAR_SIGMACORR"].data[21, 21]
        assert maps["stellar_dispersion"].data[21, 21] == pytest.approx(
            np.sqrt(sigma**2 - correction**2)
        )
        assert maps.select("stellar_sigma", corrected=False).data[21, 21] == sigma
    for name in (("EMLINE_GFLUX", "Ha-6564"), "emline_gflux_ha_6564", "ha-6564"):
        np.testing.assert_array_equal(maps[name].data, halpha.data)
    assert halpha.unit == u.Unit("1e-17 erg / (s cm2)") and maps["Mgb"].unit == u.AA
    assert len(np.unique(maps["stellar_velocity"].bins)) < len(np.unique(halpha.bins))
    with pytest.raises(KeyError, match="Ha-6564"):
        maps["Halfa"]


def test_read_selects_dr17_channels_by_name(data, tmp_path):
    listing = next(
        path
        for path in (data / "manga" / "headers").iterdir()
        if "8485-1901" in path.name and "MAPS" in path.name
    )
    hdus = fits.HDUList([fits.PrimaryHDU()])
    for entry in json.loads(listing.read_text())[1:]:
        cards = {card["key"]: card["value"] for card in entry["header"]}
        if entry["name"].startswith("EMLINE_GFLUX"):
            names = {
                key: value for key, value in cards.items() if key[0] == "C" and key[1:].isdigit()
            }
            planes = (
                np.arange(1.0, 36)[:, None, None] * np.ones((4, 4)) * ("MASK" not in entry["name"])
            )
            hdus.append(
                fits.ImageHDU(planes, helpers.make_header((4, 4), 0.5, **names), entry["name"])
            )
    hdus.writeto(tmp_path / "maps.fits")
    maps = IFUMaps.read(tmp_path / "maps.fits")
    assert [maps[name].data[0, 0] for name in ("Halpha", "Hbeta", "OIII5007", "NII6583")] == [
        24,
        15,
        17,
        25,
    ]


def test_read_sami_maps_accepts_directory_file_or_list(data):
    directory = data / "sami" / "209807"
    path = next(directory.glob("*Halpha_default_recom*"))
    maps = IFUMaps.read(directory)
    np.testing.assert_array_equal(maps["Halpha"].data, fits.getdata(path)[0])
    np.testing.assert_array_equal(IFUMaps.read(path)["Halpha", 1].data, fits.getdata(path)[1])
    assert (
        maps["Halpha"].unit == u.Unit("1e-16 erg / (s cm2)")
        and maps["stellar_velocity"].unit == u.km / u.s
    )
    assert IFUMaps.read(next(directory.glob("*sfr_default*")))["sfr"].grid.is_equivalent(maps.grid)
    assert (
        IFUMaps.read(list(directory.glob("*_H*default_recom*")), psf=1.5 * u.arcsec).psf
        == 1.5 * u.arcsec
    )
    with pytest.raises(FormatError, match="choose one with `galaxy`"):
        IFUMaps.read(data / "sami")


def test_sami_products_have_same_grid_and_component_indices(data):
    directory = data / "sami" / "572402"
    maps, cube = IFUMaps.read(directory), Cube.read(next(directory.glob("*red*")))
    assert maps["Halpha"].grid.is_equivalent(maps["continuum"].grid) and cube.grid.is_equivalent(
        maps.grid
    )
    np.testing.assert_array_equal(maps["gas_dispersion", 1].data, maps["gas_dispersion"].data)
    assert maps["sfr"].data[~maps["sfr"].mask].min() > 0
    assert maps.weights_for("gas_velocity").meta["name"] == "Halpha" and not maps.weights_for("sfr")
    assert SkyMap.read(next(directory.glob("*Hbeta_default_recom*"))).unit == maps["Hbeta"].unit


def test_read_infers_sami_bins_from_repeated_values(data):
    binned = IFUMaps.read(next((data / "sami").rglob("*Halpha_adaptive*")))["Halpha"]
    table = region_statistics(binned, None)
    assert (
        table["n_independent"][0] < len(np.unique(binned.data[~binned.mask])) < table["n_pixels"][0]
    )
