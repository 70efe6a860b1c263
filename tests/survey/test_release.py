import multiprocessing
import shutil
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from operator import getitem

import numpy as np
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table

from zb3d import Release, SegmentationMap
from zb3d.exceptions import FormatError


@pytest.fixture
def zip_directory(sample, tmp_path):
    for n, compression in enumerate((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)):
        with zipfile.ZipFile(tmp_path / f"ZooBot3D-0{n}.zip", "w", compression) as archive:
            for path in sorted((sample / "maps").iterdir())[n::2]:
                archive.write(path, f"nested/directory/{path.name}")
                archive.writestr(f"__MACOSX/._{path.name}", "resource fork")
            archive.writestr("README.txt", "not a map")
    return tmp_path


def test_release_reads_same_maps_from_zips_directories_and_patterns(zip_directory, sample):
    expected = SegmentationMap.read(sample / "maps" / "sim_0003.fits").spiral
    for source in (
        zip_directory,
        zip_directory / "ZooBot3D-??.zip",
        sorted(zip_directory.iterdir()),
        sample / "maps",
    ):
        release = Release(source)
        assert list(release) == [f"sim_000{n}" for n in range(6)] and "sim_0003x" not in release
        np.testing.assert_array_equal(release["sim_0003"].spiral, expected)
    with pytest.raises(KeyError, match="ids are like 'sim_0000'"):
        release["other"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "threads"])
def test_release_is_shareable_between_threads_and_processes(zip_directory, method):
    release = Release(zip_directory)
    names = list(release) * 7
    expected = [release[name].bar.sum() for name in names]
    pool = (
        ThreadPoolExecutor(2)
        if method == "threads"
        else ProcessPoolExecutor(2, multiprocessing.get_context(method))
    )
    with pool:
        assert [
            segmentation.bar.sum()
            for segmentation in pool.map(getitem, [release] * len(names), names)
        ] == expected


def test_release_listing_cache_is_invalidated_when_zip_changes(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "big.zip", "w") as archive:
        for n in range(1200):
            archive.writestr(f"{n}.fits", "")
    assert len(Release(tmp_path / "big.zip")) == 1200
    with monkeypatch.context() as patch:
        patch.setattr(zipfile.ZipFile, "infolist", None)
        assert "77" in Release(tmp_path / "big.zip")
    with zipfile.ZipFile(tmp_path / "big.zip", "a") as archive:
        archive.writestr("new.fits", "")
    assert "new" in Release(tmp_path / "big.zip")


def test_release_raises_for_corrupt_zips_and_duplicate_ids(zip_directory, sample):
    content = bytearray((zip_directory / "ZooBot3D-00.zip").read_bytes())
    content[50_000] ^= 255
    (zip_directory / "ZooBot3D-00.zip").write_bytes(content)
    shutil.copy(sample / "maps" / "sim_0000.fits", zip_directory / "sim_0001.FITS")
    release = Release(zip_directory)
    with pytest.raises(FormatError, match=r"sim_0000\.fits: corrupt zip member"):
        release["sim_0000"]
    with pytest.raises(FormatError, match="same id"):
        release["sim_0001"]
    assert release["sim_0002"].spiral.any()
    (zip_directory / "truncated.zip").write_bytes(content[:9000])
    with pytest.raises(FormatError, match=r"truncated\.zip: not a complete zip"):
        Release(zip_directory)


def test_search_returns_only_ids_within_radius(zip_directory, sample):
    row = Table.read(sample / "catalog.ecsv")[4]
    release = Release(zip_directory, sample / "catalog.ecsv")
    position = SkyCoord(row["ra"], row["dec"] + 0.001, unit=u.deg)
    assert release.search(position) == ["sim_0004"] and release.search(position, 1 * u.arcsec) == []
