"""The page of ``zb3d analyze``."""

import numpy as np
from astropy import units as u

from zb3d.flags import describe_flag
from zb3d.plotting.galaxy_page import render_galaxy_page


def test_page_has_units_errors_captions_and_flags_and_escapes_text():
    row = {"id": "<b>x", "bar_length": 12.345 * u.arcsec, "bar_length_error": 1.26 * u.arcsec}
    row |= {"arms_n_arms": 2 * u.one, "r90": np.nan * u.arcsec, "<b>_offset": np.ones(6) * u.deg}
    row |= {"<b>_arm_contrast_value": 1.5 * u.one, "<b>_arm_contrast_error": 0.25 * u.one}
    html = render_galaxy_page(
        row,
        card_name="masks.jpg",
        captions={"a#b.png": "A <b> caption.", "c.pdf": "Another."},
        file_names=["bar.ecsv"],
        notes=["<b> failed"],
        methods=["`<b>` was measured."],
        flags=["no_ring", "<b>_same_image"],
    )
    for text in ("12.3 ± 1.3 arcsec", "1.50 ± 0.25", "<td>2<", describe_flag("no_ring")):
        assert text in html
    assert 'src="a%23b.png"' in html and "A &lt;b&gt; caption." in html
    assert "<b>" not in html and "r90" not in html and 'src="c.pdf"' not in html
