"""Batches of IFU galaxies, with their files named as the surveys name them."""

import shutil

import ifu_files
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

import zb3d
from zb3d import survey
from zb3d.cli import main
from zb3d.survey import batch, read_results


def test_batch_measures_real_manga_and_sami_files(data, maps_file, tmp_path):
    (tmp_path / "maps").mkdir()
    (tmp_path / "ifu").mkdir()
    for path in (maps_file, *(data / "sami" / "209807").iterdir()):
        shutil.copy(path, tmp_path / "ifu")
    expected = {}
    for name, source in (("7815-3702", maps_file), ("209807", data / "sami" / "209807")):
        ifu = zb3d.IFUMaps.read(source)
        simulated = zb3d.simulate.galaxy(
            4, ra=ifu.grid.center[0], dec=ifu.grid.center[1], scale_length=2.2
        )
        simulated.segmentation.write(tmp_path / "maps" / f"{name}.fits")
        expected[name] = ifu
    options = {"alignment": "skip", "measure": ["bpt", "contrast"], "workers": 1, "progress": False}
    assert batch(tmp_path / "maps", tmp_path / "out", ifu=tmp_path / "ifu", **options) == {"ok": 2}
    row, manga = read_results(tmp_path / "out")[1], expected["7815-3702"]
    disk = zb3d.fit_rotation_curve(manga["gas_velocity"], manga.disk).combined_disk
    assert (
        row["Halpha_all"] == zb3d.region_statistics(manga["Halpha"], None, disk)["value"][0].value
    )
    assert -1 < row["bpt_arm_nii_halpha"] < 0 and row["Halpha_arm_contrast_error"] > 0


HALPHA_WAVELENGTH = 6564.6


def write_cube(path, galaxy, redshift, **cards):
    wavelengths = np.geomspace(6500, 7000, 300)
    line = np.exp(-0.5 * ((wavelengths / (1 + redshift) - HALPHA_WAVELENGTH) / 4) ** 2)[
        :, None, None
    ]
    continuum, halpha = (galaxy.ifu[name].filled(0) for name in ("continuum", "Halpha"))
    flux = (continuum + 0.2 * line * halpha).astype("f4")
    fits.HDUList(
        [
            fits.PrimaryHDU(header=fits.Header({"INSTRUME": "MaNGA", "RFWHM": 2.5} | cards)),
            fits.ImageHDU(flux, galaxy.ifu.wcs.to_header(), "FLUX"),
            fits.ImageHDU(np.full(flux.shape, 1e4, "f4"), name="IVAR"),
            fits.ImageHDU(np.zeros(flux.shape, "i4"), name="MASK"),
            fits.ImageHDU(wavelengths, name="WAVE"),
        ]
    ).writeto(path)


@pytest.fixture(scope="module")
def manga_directories(tmp_path_factory, galaxy):
    maps, ifu = tmp_path_factory.mktemp("gz3d"), tmp_path_factory.mktemp("manga")
    for n in (1, 2, 3):
        galaxy.segmentation.write(maps / f"gz3d_1-{n}00_127_1471538{n}.fits.gz")
        stem, cards = f"manga-8000-190{n}", {"MANGAID": f"1-{n}00"}
        ifu_files.write_manga(ifu / f"{stem}-MAPS-SPX-MILESHC-MASTARSSP.fits.gz", galaxy, **cards)
        write_cube(ifu / f"{stem}-LOGCUBE.fits", galaxy, 0.015 * n, **cards)
    return maps, ifu


@pytest.mark.parametrize("ids", [None, {"mangaid": ["1-200"]}, {"plateifu": ["8000-1902"]}])
def test_batch_matches_gz3d_files_to_manga_maps(manga_directories, tmp_path, ids):
    options = {"catalog": ids and Table(ids), "workers": 1, "progress": False}
    assert survey.batch(manga_directories[0], tmp_path, ifu=manga_directories[1], **options) == {
        "ok": 1 if ids else 3
    }
    rows = survey.read_results(tmp_path)
    assert "8000-1902" in rows["ifu_source"][0 if ids else 1]


def test_batch_matches_cubes_and_stacks_spectra_in_rest_frame(manga_directories, tmp_path):
    catalog = Table({"mangaid": ["1-100", "1-200", "1-300"], "redshift": [0.015, 0.03, 0.045]})
    catalog.write(tmp_path / "c.csv")
    arguments = [
        manga_directories[0],
        "--cubes",
        manga_directories[1],
        "--catalog",
        tmp_path / "c.csv",
        "--workers",
        1,
    ]
    assert main(["batch", *map(str, arguments), "-o", str(tmp_path / "rows")]) == 0
    rows = survey.read_results(tmp_path / "rows")
    single_galaxy = zb3d.Galaxy.read(
        min(manga_directories[0].iterdir()),
        cube=manga_directories[1] / "manga-8000-1901-LOGCUBE.fits",
    )
    spectra = single_galaxy.spectra()
    np.testing.assert_allclose(rows["spectrum_arm"][0], spectra["value"][:300].value)
    assert main(["figures", str(tmp_path / "rows"), "-o", str(tmp_path)]) == 0
    stack = Table.read(tmp_path / "spectra.ecsv")
    arm = stack[(stack["region"] == "arm") & (stack["n_galaxies"] == 3)]
    assert arm["wavelength"][arm["value"].argmax()] == pytest.approx(HALPHA_WAVELENGTH, abs=1.5)


def test_batch_uses_best_observation_and_psf_fwhm_from_cubeobs(galaxy, tmp_path):
    for name in ("1234_A", "1234_B", "99_A"):
        ifu_files.write_sami(tmp_path / "sami", galaxy, name)
    (tmp_path / "maps").mkdir()
    for name in ("1234", "99"):
        galaxy.segmentation.write(tmp_path / "maps" / f"{name}.fits")
    table = Table(
        {"CUBEIDPUB": ["1234_A", "1234_B"], "CUBEFWHM": [2.9, 1.6], "ISBEST": [False, True]}
    )
    counts = survey.batch(
        tmp_path / "maps", tmp_path / "rows", ifu=tmp_path / "sami", cubeobs=table, workers=1,
        function=lambda galaxy: {"seeing": galaxy["Halpha"].psf}, progress=False,
    )  # fmt: skip
    (row,) = survey.read_results(tmp_path / "rows")
    assert counts == {"ok": 1, "bad_ifu": 1} and row["seeing"] == 1.6
    assert row["ifu_source"].endswith("1234_B")


def test_ifu_maps_read_psf_fwhm_from_real_cubeobs_table(data):
    table = data / "catalogs" / "sami_CubeObs.csv"
    (row,) = (rows := Table.read(table))[rows["cubeidpub"] == "209807_A"]
    maps = zb3d.IFUMaps.read(data / "sami" / "209807", cubeobs=table)
    assert maps["Halpha"].psf.value == pytest.approx(row["cubefwhm"]) != 2.03
