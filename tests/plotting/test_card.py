import io
from xml.etree import ElementTree

import numpy as np
from astropy import units as u
from PIL import Image

import zb3d
from zb3d.plotting.card import render_card, render_traces
from zb3d.plotting.traces import Trace


def test_render_card_outlines_exclusion_at_its_position_for_flipped_cutout(galaxy):
    masks, excluded = galaxy.segmentation.threshold(), np.zeros(galaxy.cutout.shape, bool)
    x, y = galaxy.disk.center_on(galaxy.cutout.grid)
    excluded[round(y) + 25 : round(y) + 35, round(x) - 35 : round(x) - 25] = (
        True  # to the north-east
    )
    flipped = zb3d.Cutout({name: band[::-1, ::-1] for name, band in galaxy.cutout.items()})
    for cutout in (galaxy.cutout, flipped):
        jpeg = render_card(cutout, masks.excluding(excluded, on=galaxy.cutout), galaxy.disk)
        red, green, blue = np.asarray(Image.open(io.BytesIO(jpeg)), int)[:, 320:].T
        position = np.median(np.nonzero((red - blue > 150) & (green - blue > 130)), axis=1)
        expected = 160 - 30 * 0.262 * 160 / (1.35 * galaxy.disk.edge)
        np.testing.assert_allclose(position, expected, atol=5)


def test_render_traces_has_north_up_and_east_left_for_flipped_grid(galaxy):
    disk = galaxy.disk.replace(axis_ratio=1, position_angle=0 * u.deg)
    for grid in (galaxy.cutout.grid, galaxy.cutout.grid.crop(np.s_[::-1, ::-1])):
        north, east = np.array([[1.35, 0], [0, 0.675]]) * disk.edge
        trace = Trace("arm", np.array(disk.to_pixels(grid, north, east)))
        (path,) = ElementTree.fromstring(render_traces([trace], grid, disk)).iterfind(".//{*}path")
        assert path.get("d") == "M0 -1000 -500 0"
