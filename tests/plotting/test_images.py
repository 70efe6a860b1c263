import helpers
import pytest
from matplotlib.figure import Figure

import zb3d
from zb3d import plotting


def test_plot_overlay_draws_arms_purple_and_bar_red_on_wcs_axes():
    segmentation = zb3d.SegmentationMap(
        [[1.0, 0, 0]], [[0, 1.0, 0]], helpers.make_wcs((1, 3), 1, flip=(1, -1))
    )
    ax = segmentation.plot(Figure(), alpha=1)
    (red, green, blue), bar, background = ax.images[0].get_array()[0]
    assert blue > red > green and bar[0] > 4 * max(bar[1:]) and not background.any()
    assert hasattr(ax, "coords") and ax.yaxis_inverted()


def test_plot_skymap_uses_supplied_axes_and_escapes_mathtext(galaxy, tmp_path):
    ax = Figure().add_subplot(projection=galaxy.ifu.wcs)
    skymap = galaxy.ifu["Halpha"].with_data(galaxy.ifu["Halpha"].data, name=r"$\oops$")
    assert plotting.plot_skymap(skymap, ax=ax) is ax
    limits = ax.axis()
    assert galaxy.segmentation.plot(ax).axis() == limits
    ax.figure.savefig(tmp_path / "map.png", dpi=30)


def test_plot_skymap_fills_empty_axes_with_different_wcs(galaxy):
    ax = Figure().add_subplot(projection=galaxy.cutout.wcs)
    plotting.plot_skymap(galaxy.ifu["Halpha"], ax=ax)
    left, right, bottom, top = ax.axis()
    center = ax.wcs.pixel_to_world((left + right) / 2, (bottom + top) / 2)
    size = galaxy.ifu["Halpha"].shape[0]
    expected = galaxy.ifu.wcs.pixel_to_world((size - 1) / 2, (size - 1) / 2)
    assert center.separation(expected).arcsec < 0.01
    assert (right - left) * 0.262 == pytest.approx(size * 0.5, rel=0.01)
