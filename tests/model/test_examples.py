"""Reading labelled galaxies."""

import helpers
import numpy as np
import pytest
from PIL import Image

from zb3d import simulate
from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.model import read_examples


def test_read_examples_aligns_gz3d_maps_with_cutouts(tmp_path):
    for name in ("gz3d", "cutouts"):
        (tmp_path / name).mkdir()
    mock = simulate.galaxy(1, ra=helpers.RA, dec=helpers.DEC, stars=0)
    mock.write_cutout(tmp_path / "cutouts" / "any.fits")
    north_east = [[160, 160], [200, 160], [200, 200], [160, 200]]
    helpers.write_gz3d(tmp_path / "gz3d" / "a.fits", [[north_east]])
    helpers.write_gz3d(tmp_path / "gz3d" / "b.fits", [[north_east]], dec=0)
    with pytest.warns(Zb3dWarning, match="1 maps have no cutout"):
        (example,) = read_examples(tmp_path / "gz3d", tmp_path / "cutouts")
    row, column = np.argwhere(example.maps[0] > 128).mean(axis=0) - 211.5
    assert row > 15 and column == pytest.approx(-row, abs=2) and example.labelled == (True, False)
    with pytest.raises(FormatError, match="cutouts is required"):
        read_examples(tmp_path / "gz3d")


def test_read_examples_pairs_images_with_map_images(blobs, tmp_path):
    for suffix in ("", "_spiral"):
        Image.fromarray(blobs[0].picture[::-1]).save(tmp_path / f"one{suffix}.png")
    (example,) = read_examples(tmp_path)
    np.testing.assert_array_equal(example.maps, blobs[0].maps)
    assert example.labelled == (True, False)
