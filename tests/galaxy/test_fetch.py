"""Downloads by name or position, from local mocks of Sesame, the Legacy Surveys and MaNGA."""

import helpers
import ifu_files
import numpy as np
import pytest
import skies
from astropy import units as u
from astropy.coordinates import SkyCoord, name_resolve
from astropy.io import fits
from astropy.table import Table
from services import serialize_hdu

import zb3d
from zb3d.cli import main
from zb3d.exceptions import DownloadError, MeasurementError, Zb3dWarning
from zb3d.galaxy.fetch import fetch_files

MAPS_PATH = "/spectro/analysis/v3_1_1/3.1.0/HYB10-MILESHC-MASTARSSP/8485/1901/"
MAPS_PATH += "manga-8485-1901-MAPS-HYB10-MILESHC-MASTARSSP.fits.gz"


def make_renderer(scale_length):
    def render_bands(side, scale):
        flux = skies.Disk(scale_length, arms=0.6, bulge=0.1, side=side, scale=scale).render_flux()
        noise = np.random.default_rng(0).normal(0, 0.004, (3, side, side))
        return (flux * np.reshape([0.6, 1, 1.5], (3, 1, 1)) + noise).astype("f4")

    return render_bands


@pytest.fixture
def archives(server, tmp_path):
    simulated = zb3d.simulate.galaxy(4, ra=helpers.RA, dec=helpers.DEC, scale_length=4)
    cards = {"OBJRA": helpers.RA, "OBJDEC": helpers.DEC, "REFF": 6, "ECOOPA": 40, "ECOOELL": 0.4}
    rows = {"mangaid": ["1-9", "1-209232"], "plateifu": ["7443-1901", "8485-1901"]}
    rows |= {"objra": [-9999, helpers.RA], "objdec": [-9999, helpers.DEC + 1 / 3600]}
    drpall = Table(rows | {"bluesn2": [1.0, 1], "redsn2": [1.0, 1]})
    maps_file = ifu_files.write_manga(tmp_path / "maps.fits.gz", simulated, **cards)
    server.render_bands = make_renderer(4)
    server.files = {
        MAPS_PATH: maps_file.read_bytes(),
        "/spectro/redux/v3_1_1/drpall-v3_1_1.fits": serialize_hdu(fits.table_to_hdu(drpall)),
        "/sesame/SNV": b"# NGC 1\n%J 150.000000 +30.000000 = 10:00:00.00 +30:00:00.0\n",
    }
    with name_resolve.sesame_url.set([f"{server.url}/sesame/"]):
        yield {"cutout_url": server.url, "sdss_url": server.url}


@pytest.mark.parametrize("target", ["8485-1901", " 1-209232", "NGC 1", helpers.CENTER.galactic])
def test_fetch_files_downloads_cutout_and_maps_once(server, archives, target):
    messages = []
    files = fetch_files(target, announce=messages.append, **archives)
    assert files.ifu.name == MAPS_PATH.rpartition("/")[2] and files.cutout.exists()
    assert all(any(str(path) in line for line in messages) for path in files[1:])
    server.requests.clear()
    assert fetch_files(target, announce=None, **archives) == files and not server.requests


@pytest.mark.parametrize("scale_length", [3, 12, 70])
def test_fetch_files_scales_cutout_width_with_r90(server, archives, scale_length):
    server.render_bands = make_renderer(scale_length)
    cutout = zb3d.Cutout.read(fetch_files("NGC 1", manga=False, announce=None, **archives).cutout)
    r90 = zb3d.Disk.measure(cutout).r90.value
    assert r90 == pytest.approx(3.7 * scale_length, rel=0.1)
    assert 5 < cutout.shape[0] * cutout.grid.scale / r90 < 9
    assert not any("spectro" in path for path, *_ in server.requests)


def test_fetch_files_reports_unavailable_targets(server, archives):
    with pytest.raises(DownloadError, match="outside layer"):
        fetch_files(SkyCoord(10, -85, unit=u.deg), **archives)
    server.files = {"/sesame/SNV": b"#! *** Nothing found ***\n"}
    with pytest.raises(ValueError, match="'NGC 0' is neither a file nor a resolvable name"):
        fetch_files("NGC 0", **archives)
    with pytest.warns(Zb3dWarning, match="MaNGA was not searched"):
        assert fetch_files(helpers.CENTER, **archives).ifu is None
    server.render_bands = lambda side, _: (
        np.random.default_rng(0).normal(size=(3, side, side)).astype("f4")
    )
    with pytest.raises(MeasurementError, match="no galaxy detected"):
        fetch_files(SkyCoord(10, -30, unit=u.deg), **archives)


def test_analyze_by_name_matches_galaxy_fetch(server, archives, tmp_path, capsys):
    pytest.importorskip("torch")
    mirrors = ["--cutout-url", server.url, "--sdss-url", server.url, "--alignment", "skip"]
    assert main(["analyze", "8485-1901", "-o", str(tmp_path / "out"), *mirrors]) == 0
    assert "Downloading" in capsys.readouterr().out and (tmp_path / "out" / "figure8.png").exists()
    galaxy = zb3d.Galaxy.fetch("8485-1901", alignment="skip", **archives)
    (row,) = Table.read(tmp_path / "out" / "summary.ecsv")
    assert (row["id"], row["arms_n_arms"]) == (galaxy.id, 2) == ("8485-1901", galaxy.arms.n_arms)
    assert main(["analyze", "--center", "10", "-85", "-o", str(tmp_path), *mirrors]) == 1
    assert "10.00000-85.00000 seems outside layer ls-dr10" in capsys.readouterr().err


def test_analyze_does_not_resolve_missing_file_as_name(server, archives, tmp_path, capsys):
    assert main(["analyze", "map.fit", "-o", str(tmp_path)]) == 1
    assert "map.fit: No such file" in capsys.readouterr().err and not server.requests
