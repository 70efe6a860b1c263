import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import zb3d
from zb3d import plotting


def test_figure7_shows_mask_for_each_percentile(galaxy):
    figure = plotting.figure7([galaxy.segmentation] * 2, axes=Figure())
    assert len(figure.axes) == 12 and figure.axes[0].texts[0].get_text() == "simulated"
    for ax, percentile in zip(figure.axes[2:6], (30, 60, 80, 90), strict=True):
        np.testing.assert_array_equal(
            ax.images[0].get_array(), galaxy.segmentation.threshold(percentile).spiral
        )


@pytest.mark.parametrize("survey", ["manga", "sami"])
def test_figure8_plots_arm_spaxels_of_real_ifu_maps(survey, data, maps_file, tmp_path):
    ifu = zb3d.IFUMaps.read(maps_file if survey == "manga" else data / "sami" / "209807")
    ra, dec = ifu.grid.center
    simulated = zb3d.simulate.galaxy(4, ra=ra, dec=dec, n_arms=2, scale_length=2.2, bar_length=6)
    disk = ifu.disk or simulated.disk
    figure = plotting.figure8(simulated.segmentation, ifu["Halpha"], disk, axes=Figure())
    figure.savefig(tmp_path / "figure8.png", dpi=40)
    points = {collection.get_label(): collection for collection in figure.axes[2].collections}
    in_arms = (
        simulated.segmentation.threshold().reproject(ifu).spiral
        & ~ifu["Halpha"].mask
        & disk.contains(ifu)
    )
    np.testing.assert_allclose(points["arm"].get_offsets()[:, 1], ifu["Halpha"].data[in_arms])
    assert tuple(points["bar"].get_facecolor()[0, :3]) == to_rgb("#e66101")


def test_figure9_and_figure10_plot_stacked_values_with_paper_line_styles():
    simulated = [zb3d.simulate.galaxy(n, bar_length=8 * (n > 0)) for n in range(4)]
    arguments = [(g.cutout, g.segmentation.threshold(), g.disk) for g in simulated]
    stack = zb3d.stack_profiles(zb3d.color_profile(*args) for args in arguments)
    ax = plotting.figure9(stack, ax=Figure())
    assert [line.get_linestyle() for line in ax.lines] == ["--", "-"]
    rows = stack[stack["region"] == "all"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), rows["value"].value)
    assert (
        ax.collections[0].get_paths()[0].vertices[:, 1].max()
        == (rows["value"] + 2 * rows["error"]).value.max()
    )
    ax = plotting.figure10([zb3d.bar_colors(*args) for args in arguments], ax=Figure())
    assert ax.get_legend().get_title().get_text() == "3 galaxies"
    assert [patch.get_linestyle() for patch in ax.patches] == ["-", "--", ":"]


def test_gallery_draws_two_images_per_galaxy(galaxy):
    figure = plotting.gallery([galaxy.segmentation] * 3, columns=2, axes=Figure())
    assert sum(bool(ax.images) for ax in figure.axes) == 6
