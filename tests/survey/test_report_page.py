"""The report's page in Chromium and in Firefox. Each test's own batch path isolates its storage."""

import csv
import os
import shutil

import numpy as np
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.table import Table
from astropy.wcs import WCS, Sip
from browsers import LAUNCHERS, WINDOW_SIZE, wait_until
from PIL import Image

import zb3d
from zb3d import survey
from zb3d.cli import main
from zb3d.exceptions import Zb3dWarning
from zb3d.flags import describe_flag
from zb3d.formats.tables import delimited
from zb3d.formats.tables.verdicts import read_verdict_table
from zb3d.geometry.grid import Grid
from zb3d.plotting.card import describe_view, render_card
from zb3d.plotting.page import StoredReview, render_page
from zb3d.segmentation.rgb_image import RGBImage

MARKUP_ID = '<img src=x onerror=alert(1)>", é'
IDS = [MARKUP_ID, "no_cutout", "sim_0000", "sim_0001", "sim_0002"]


@pytest.fixture(scope="module", params=LAUNCHERS)
def browser(request, tmp_path_factory):
    with LAUNCHERS[request.param](tmp_path_factory.mktemp("downloads")) as running:
        yield running


@pytest.fixture
def page(browser):
    yield browser
    assert not browser.errors


def copy_galaxies(sample, directory, names):
    """Copy galaxies of ``sample``. ``names`` maps each new id to its source."""
    for kind in ("maps", "cutouts"):
        (directory / kind).mkdir(exist_ok=True)
        for name, source in names.items():
            shutil.copy(sample / kind / f"{source}.fits", directory / kind / f"{name}.fits")


def run_batch(directory, **options):
    survey.batch(directory / "maps", directory / "rows", cutouts=directory / "cutouts", **options)


def build_report(directory, **options):
    return survey.report(directory / "rows", directory / "pages", overwrite=True, **options)


@pytest.fixture(scope="module")
def batch_directory(sample, tmp_path_factory):
    """A batch without optional measurements, and its report, in which no test gives verdicts."""
    directory = tmp_path_factory.mktemp("batch")
    copy_galaxies(sample, directory, {name: name for name in IDS[2:]} | {MARKUP_ID: "sim_0005"})
    shutil.copy(sample / "maps" / "sim_0000.fits", directory / "maps" / "no_cutout.fits")
    run_batch(directory)
    build_report(directory)
    return directory


@pytest.fixture
def write_page(tmp_path):
    """A function that writes, and rewrites, a page of galaxies without images."""

    def write(ids="abcd", numbers=frozendict(), file_text="", **options):
        text = dict.fromkeys(("message", "flags", "picture"), [""] * len(ids))
        text |= {"id": list(ids), "status": ["ok"] * len(ids)} | options.pop("text", {})
        review = StoredReview(file_text, revision=file_text)
        html = render_page("title", str(tmp_path), text, numbers, {}, review=review, **options)
        (path := tmp_path / "index.html").write_text(html, "utf-8")
        return path

    return write


def get_card_ids(page, verdict="card"):
    return page.get_texts(f"#cards .{verdict} h2")


def get_verdicts(page):
    return {v: get_card_ids(page, v) for v in ("accept", "reject") if get_card_ids(page, v)}


def read_rows(path):
    lines = [line for line in path.read_text("utf-8").splitlines(True) if line[0] != "#"]
    return {row.pop("id"): row for row in csv.DictReader(lines)}


def test_saving_from_a_cut_report_keeps_other_galaxies_and_filters_read_results(
    batch_directory, page, tmp_path
):
    results = shutil.copytree(batch_directory / "rows", tmp_path / "rows")
    (path := results / "_verdicts.csv").write_text(
        '# by eye\nverdict,id,Notes,threshold\nreject,sim_0000,"a, ""b""",level 0.3\n'
    )
    rows = survey.read_results(results, verdicts=False)
    (r90,) = rows["r90"][rows["id"] == MARKUP_ID]
    page.open_page(build_report(tmp_path, cuts=[f"r90 == {r90}"]))
    assert get_card_ids(page) == [MARKUP_ID]
    page.press("r")
    assert page.get_text("#unsaved") == "(1 unsaved)"
    expected = {"verdict": "reject", "Notes": 'a, "b"', "threshold": "level 0.3"}
    assert read_rows(page.save_file(path))["sim_0000"] == expected
    assert path.read_text().startswith("# by eye\n") and not page.get_text("#unsaved")
    assert list(survey.read_results(results)["id"]) == ["sim_0001", "sim_0002"]


def test_undo_reverts_the_last_verdict_and_selects_its_galaxy(page, write_page):
    page.open_page(write_page(file_text="id,verdict\nb,reject\nc,reject\n"))
    page.press("a", "a", "u")
    assert get_verdicts(page) == {"accept": ["a"], "reject": ["b", "c"]}
    assert get_card_ids(page, "selected") == ["b"]
    page.press("u", "u")
    assert get_verdicts(page) == {"reject": ["b", "c"]}
    page.press("Shift+U", "ArrowRight", "Delete")
    page.reload_page()
    assert get_verdicts(page) == {"accept": ["a"], "reject": ["c"]}


def test_full_storage_gives_a_notice_and_verdicts_can_still_be_saved(page, write_page, tmp_path):
    page.open_page(write_page())
    page.evaluate("void (Storage.prototype.setItem = () => { throw new Error('quota'); })")
    page.press("r", "ArrowRight")
    assert "save your verdicts before closing" in page.get_text("#notice")
    assert read_verdict_table(page.save_file(tmp_path / "saved.csv")).verdicts == {"a": False}


def test_newer_file_replaces_saved_verdicts_and_keeps_unsaved_ones(page, write_page, tmp_path):
    page.open_page(write_page("abcde"))
    page.press("a", "a", "a")
    page.save_file(tmp_path / "saved.csv")
    page.press("ArrowLeft", "r", "r", "r")
    # The file changes a, deletes b, has c as it was saved, and contradicts the unsaved d.
    page.open_page(write_page("abcde", file_text="id,verdict\na,reject\nc,accept\nd,accept\n"))
    assert get_verdicts(page) == {"accept": ["d"], "reject": ["a", "c", "e"]}
    page.open_page(write_page("abcde"))  # The file is deleted.
    assert get_verdicts(page) == {"reject": ["c", "e"]}


@pytest.fixture(scope="module")
def page_history(sample, tmp_path_factory):
    """The successive pages of one output path, as its batch and its input files change."""
    directory, pages = tmp_path_factory.mktemp("history"), {}
    for name, names in (("first", {"a": "sim_0000"}), ("resumed", {"b": "sim_0001"})):
        copy_galaxies(sample, directory, names)
        run_batch(directory)
        pages[name] = build_report(directory, catalog=Table({"id": ["a"]})).read_text("utf-8")
    shutil.rmtree(directory / "maps")
    copy_galaxies(sample, directory, {"a": "sim_0002"})
    with pytest.warns(Zb3dWarning, match="a: no masks are shown"):
        page = build_report(directory, catalog=Table({"id": ["a"]}))
    pages["replaced_files"] = page.read_text("utf-8")
    shutil.rmtree(directory / "rows")
    run_batch(directory)
    return pages | {"another_batch": build_report(directory).read_text("utf-8")}


def test_verdicts_outlast_a_resumed_batch_but_not_another_one(page_history, page, tmp_path):
    for name, html in page_history.items():
        (path := tmp_path / "index.html").write_text(html, "utf-8")
        page.open_page(path)
        if name == "first":
            page.press("r")
        assert get_verdicts(page) == ({} if name == "another_batch" else {"reject": ["a"]}), name


def test_replaced_input_files_give_a_notice_and_no_overlay(page_history, page, tmp_path):
    (path := tmp_path / "index.html").write_text(page_history["replaced_files"], "utf-8")
    page.open_page(path)
    assert "has changed or moved since the batch" in page.get_text(".card .failure")
    assert not page.get_texts(".traces")


def test_loaded_files_are_read_as_the_cli_reads_them(page, write_page, tmp_path):
    texts = [
        '"verdict","id"\n"accept","a"\n"reject","b"\n',
        'notes,Verdict,ID\r\n"two\r\nlines, reject",ACCEPTED, a\r\n,,b\r\n,rejected,c\r\n',
        "\ufeffMy verdicts\nID;Verdict;PA;ba;R90 (arcmin)\n\na;reject;10,5;0,5;0,25\n#note\n",
        "# id\tverdict\tra\tdec\tr90\n-\t-\tdeg\tdeg\tarcmin\nb\treject\t10:00:00\t-5.5\t2\n",
        "name   verdict ellipticity phi\nc  accept 0.25 30\nother reject 0.5 5\n",
        "id,verdict,exclude\na,reject,\na,,pixel 1 2 3|10 -5 2\n",
    ]
    page.open_page(write_page())
    for text in texts:
        (path := tmp_path / "written.csv").write_text(text, "utf-8", newline="")
        assert page.load_file(path).startswith("Loaded"), text
        expected, saved = read_verdict_table(path), page.save_file(tmp_path / "saved.csv")
        actual = read_verdict_table(saved)
        assert actual.verdicts == expected.verdicts, text
        assert actual.overrides.items() >= expected.overrides.items(), text
        page.press("u")


def test_loading_merges_rows_and_columns_and_rejects_a_malformed_file(page, write_page, tmp_path):
    page.open_page(write_page(file_text="id,verdict,observer\na,accept,AB\nold,reject,\n"))
    (path := tmp_path / "other.csv").write_text("id,verdict\nb,reject\nc,maybe\n")
    assert "line 3: verdict must be" in page.load_file(path)
    assert get_verdicts(page) == {"accept": ["a"]}
    path.write_text("id,verdict,notes,unused\na,,merger,\nnew,accept,,\nblank,,,\n")
    assert "2 rows outside of this report" in page.load_file(path)
    page.reload_page()
    rows = read_rows(page.save_file(tmp_path / "saved.csv"))
    assert rows.keys() == {*"abcd", "old", "new", "blank"}
    assert rows["a"] == {"verdict": "accept", "observer": "AB", "notes": "merger", "unused": ""}
    assert (rows["old"]["verdict"], rows["new"]["verdict"]) == ("reject", "accept")


def test_ids_are_escaped_as_by_write_csv_and_loaded_unchanged(page, write_page, tmp_path):
    escaped = ["=1+1", "-5", "@x", "'=1"]
    ids = [*escaped, "209807", "1-2345", "007", "'a", "#7", 'a,"b', "__proto__"]
    page.open_page(write_page(ids, text={"verdict": ["reject"] * len(ids)}))
    cells = list(read_rows(saved := page.save_file(tmp_path / "saved.csv")))
    assert cells == ["'" * (galaxy_id in escaped) + galaxy_id for galaxy_id in ids]
    assert cells == delimited.escape_formulas(pa.array(ids)).to_pylist()
    assert read_verdict_table(saved).verdicts == dict.fromkeys(ids, False)
    page.open_page(write_page(ids))
    assert not get_verdicts(page)
    assert page.load_file(saved).startswith(f"Loaded {len(ids)} verdicts")
    assert get_verdicts(page) == {"reject": ids}


def test_menus_capture_verdict_keys_and_clicked_buttons_release_enter(page, write_page):
    page.open_page(write_page())
    for menu in ("#status-filter", "#sort", "#search"):
        page.evaluate("document.querySelector(a).focus()", menu)
        page.press("a", "r", "a", "Escape")
        assert page.get_text("#verdict-counts") == "0 accepted, 0 rejected, 4 undecided"
    page.select_option("#status-filter", "")
    page.type_text("#search", "")
    page.click(".card:nth-child(2) button[value=reject]")
    page.press("Enter")
    assert page.get_texts("#detail.reject:not([hidden]) h2") == ["b"]


def test_search_ignores_case_and_explains_an_invalid_criterion(page, write_page):
    page.open_page(write_page(numbers={"r90": [5, 10.1, np.nan, 30], "flux": [1e-60] * 4}))
    for query, expected in (("R90>10", "bd"), ("r90=10.1", "b"), ("r90!=5 and FLUX>0,r90<20", "b")):
        page.type_text("#search", query)
        assert get_card_ids(page) == list(expected) and not page.get_text("#notice")
    page.type_text("#search", "r91>10")
    assert 'No numeric column is named "r91"' in page.get_text("#notice")


def test_reload_keeps_sort_filter_and_position_in_a_large_sample(page, write_page):
    ids = [f"{index}</script>" for index in range(20_000)]
    page.open_page(write_page(ids, {"r90": np.arange(20_000)}))
    page.select_option("#sort", "r90")
    page.click("#reverse")
    page.type_text("#search", "r90<1000")
    page.press("n", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
    scroll_offset, selected_ids = page.evaluate("scrollY"), get_card_ids(page, "selected")
    page.reload_page()
    assert page.evaluate("scrollY") == pytest.approx(scroll_offset, abs=1)  # Firefox rounds it.
    assert get_card_ids(page, "selected") == selected_ids and page.get_value("#sort") == "r90"
    assert get_card_ids(page) == ids[939:879:-1]
    assert page.get_text("#position") == "61–120 of 1,000"
    page.press("Enter")
    page.reload_page()
    assert page.get_texts("#detail:not([hidden]) h2") == selected_ids


def test_cards_are_sorted_and_filtered_and_have_a_hideable_overlay(batch_directory, page):
    page.open_page(batch_directory / "pages" / "index.html")
    rows = survey.read_results(batch_directory / "rows")
    assert get_card_ids(page) == IDS and "arms_pitch_angle" not in rows.colnames
    script = "[...document.querySelectorAll(a)].map(i => i.checkVisibility() && i.naturalWidth > 0)"
    wait_until(lambda: page.evaluate(script, ".picture, .traces") == [True] * 8)
    page.press("o")
    assert page.evaluate(script, ".traces") == [False] * 4
    page.select_option("#sort", "uncertainty")
    scores = list(map(float, page.get_texts(".card dl > :last-child > dd:not(.caption)")))
    assert len(scores) == 4 and scores == sorted(scores, reverse=True) and scores[-1] > 0
    page.select_option("#sort", "r90")
    assert get_card_ids(page) == [*rows["id"][np.argsort(rows["r90"])], "no_cutout"]
    page.select_option("#status-filter", "failed")
    assert page.get_text(".failure") == "missing_cutout: no cutout file has this id"
    page.select_option("#status-filter", "")
    page.select_option("#flag-filter", "no_bar")
    assert set(get_card_ids(page)) == {row["id"] for row in rows if "no_bar" in row["flags"]}
    page.press("Enter")
    assert f"no_bar {describe_flag('no_bar')}" in page.get_texts(".flag-list li")
    (pitch,) = [text for text in page.get_texts(".results dl > div") if text.startswith("Pitch")]
    assert " ± " in pitch and pitch.endswith(" deg")


def test_large_view_shows_each_galaxy_whole_from_its_top(batch_directory, page, tmp_path):
    page.open_page(shutil.copytree(batch_directory / "pages", tmp_path / "pages") / "index.html")
    page.press("ArrowRight", "ArrowRight", "Enter")
    for (width, height), key in (((500, 640), "ArrowRight"), (WINDOW_SIZE, "ArrowLeft")):
        page.resize_window(width, height)
        assert page.evaluate("(scrollTo(0, 500), scrollY)") == 500
        page.press(key)
        header_bottom = page.get_box("header")[3]
        for selector in ("#detail h2", ".stage", ".stage:last-child", "#corrections"):
            left, top, right, bottom = page.get_box(selector)
            assert 0 <= left < right <= width and header_bottom <= top < bottom <= height, selector
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def build_wcs(rotation, parity, declination):
    wcs = WCS(naxis=2)
    wcs.wcs.ctype, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], [359.999, declination]
    cos, sin = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
    wcs.wcs.crpix = [-300, 40]
    wcs.wcs.cd = np.array([[cos, -sin], [sin, cos]]) @ np.diag([-parity, 1]) * 0.4 / 3600
    return wcs


@pytest.fixture(scope="module")
def marked_images(tmp_path_factory):
    """Each WCS, and the page columns of a 200 by 240 image that is white only at (130, 80)."""
    distorted, galactic = build_wcs(200, 1, -30), build_wcs(20, -1, 10)
    distorted.wcs.ctype, galactic.wcs.ctype = (
        ["RA---TAN-SIP", "DEC--TAN-SIP"],
        ["GLON-CAR", "GLAT-CAR"],
    )
    terms = np.array([[0, 0, 2e-5], [0, 1e-5, 0], [-3e-5, 0, 0]])
    distorted.sip = Sip(terms, terms.T, None, None, distorted.wcs.crpix)
    systems = [build_wcs(35, 1, 89.9), build_wcs(110, -1, -60), distorted, galactic, None]
    directory, views = tmp_path_factory.mktemp("images"), []
    pixels = np.zeros((200, 240, 3), np.uint8)
    pixels[79:82, 129:132] = 255
    for index, wcs in enumerate(systems):
        grid = Grid((200, 240), wcs)
        radius = 35 * (u.pix if wcs is None else grid.scale * u.arcsec)
        disk = zb3d.Disk.face_on(grid, (110, 95)).replace(r90=radius)
        jpeg = render_card(RGBImage(pixels, grid, "marked"), None, disk)
        (directory / f"{index}.jpg").write_bytes(jpeg)
        views.append(describe_view(grid, disk))
    names = dict.fromkeys(name for view in views for name in view)
    columns = {name: [view.get(name, np.nan) for view in views] for name in names}
    return systems, sorted(directory.iterdir()), columns


def locate_marker(page, path):
    """Return the position in the window of the white pixels of a card's first panel."""
    weights = np.asarray(Image.open(path).convert("L"))[:, :320] > 128
    left, top, right, _ = page.get_box(".stage")
    point = (left, top) + (np.argwhere(weights).mean(axis=0)[::-1] + 0.5) / 320 * (right - left)
    return tuple(np.rint(point).astype(int).tolist())


def test_pointer_corrections_match_astropy_for_any_wcs(marked_images, page, write_page, tmp_path):
    systems, paths, views = marked_images
    pictures = [os.path.relpath(path, tmp_path) for path in paths]
    page.open_page(write_page("abcde", text={"picture": pictures}, views=views))
    page.press("Enter")
    for path in paths:
        left, top, right, bottom = page.get_box(".stage")
        center = round((left + right) / 2), round((top + bottom) / 2)
        marker = locate_marker(page, path)
        for key, points in (("x", [marker, center]), ("e", [marker]), ("c", [marker])):
            page.press(key)
            page.drag(points)
        page.press("Escape", "ArrowRight")
    table = read_verdict_table(page.save_file(tmp_path / "saved.csv"))
    for wcs, row in zip(systems, table.overrides.values(), strict=True):
        (circle,) = row.exclude
        assert circle.is_pixel == (wcs is None)
        if wcs is None:
            pixels, separation, angle = [(row.x, row.y), circle[:2]], 25, np.arctan2(-20, -15)
        else:
            positions = SkyCoord([(row.ra, row.dec), circle[:2]], unit=u.deg)
            pixels = np.transpose(wcs.world_to_pixel(positions))
            origin, marker = wcs.pixel_to_world([110, 130], [95, 80]).icrs
            separation, angle = origin.separation(marker).arcsec, origin.position_angle(marker).rad
        np.testing.assert_allclose(pixels, [(130, 80)] * 2, atol=0.3)
        assert circle.radius == pytest.approx(separation, rel=0.02)
        # The disk was a circle, so the nearest handle determines which of its axes is shortened.
        assert row.r90 * row.axis_ratio == pytest.approx(separation, rel=0.02)
        if abs(np.cos(angle)) > abs(np.sin(angle)):
            assert np.sin(np.radians(row.position_angle + 90) - angle) == pytest.approx(0, abs=0.02)


def test_typed_corrections_are_validated_undone_and_applied_by_batch(sample, page, tmp_path):
    copy_galaxies(sample, tmp_path, {"a": "sim_0001"})
    run_batch(tmp_path)
    (before,) = survey.read_results(tmp_path / "rows")
    page.open_page(build_report(tmp_path))
    page.press("Enter")
    page.type_text("[name=axis_ratio]", "1.5")
    assert page.get_text("#hint") == "Not stored: axis_ratio must be from 0 to 1, got 1.5"
    page.type_text("[name=axis_ratio]", "0.5")
    page.type_text("[name=r90]", "99")
    page.press("u")
    page.type_text("[name=dec]", declination := f"{before['dec'] + 1e-4:.6f}")
    page.type_text("[name=restore]", "pixel 90 80 3")
    page.select_option("[name=has_bar]", "false")
    assert len(page.get_texts(".annotations .restore")) == 2
    assert "do not include these changes" in page.get_text("#hint")
    run_batch(tmp_path, overrides=page.save_file(tmp_path / "saved.csv"))
    (after,) = survey.read_results(tmp_path / "rows")
    assert (after["axis_ratio"], after["dec"]) == pytest.approx((0.5, float(declination)), abs=1e-7)
    assert after["ra"] == pytest.approx(before["ra"], abs=1e-7) and after["r90"] != 99
    assert after["position_angle"] == pytest.approx(before["position_angle"], abs=0.05)
    page.evaluate("localStorage.clear()")  # The batch's record alone must restore the corrections.
    page.open_page(build_report(tmp_path))
    assert page.get_text("#hint") == "The results include these corrections."
    assert page.get_value("[name=has_bar]") == "false"
    saved_again = read_verdict_table(page.save_file(tmp_path / "again.csv"))
    assert saved_again.overrides["a"].to_json() == after["overrides"]


@pytest.fixture(scope="module")
def analysis_directory(sample, tmp_path_factory):
    directory = tmp_path_factory.mktemp("analysis")
    files = [sample / "maps" / "sim_0001.fits", "--cutout", sample / "cutouts" / "sim_0001.fits"]
    assert main(["analyze", *map(str, files), "-o", str(directory)]) == 0
    return directory


def test_analyze_page_loads_every_figure(analysis_directory, page):
    page.open_page(analysis_directory / "index.html")
    script = "[...document.images].filter(i => i.naturalWidth).map(i => i.src.split('/').at(-1))"
    expected = {path.name for path in analysis_directory.glob("*.png")}
    assert expected
    wait_until(lambda: expected <= set(page.evaluate(script)))
