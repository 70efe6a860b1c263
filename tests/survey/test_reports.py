"""Building a report, and applying its verdicts. test_report_page.py tests it in browsers."""

import shutil

import pytest
from astropy.table import Table

from zb3d import survey
from zb3d.cli import main
from zb3d.exceptions import FormatError, Zb3dWarning
from zb3d.formats.tables.results import read_batch
from zb3d.galaxy.overlay import measure_features
from zb3d.segmentation.threshold import MIN_PEAK
from zb3d.survey import report_cards, reports

MARKUP_ID = '<img src=x onerror=alert(1)>", é'


@pytest.fixture(scope="module")
def report_directory(sample, tmp_path_factory):
    directory = shutil.copytree(sample, tmp_path_factory.mktemp("report") / "sample")
    shutil.copy(directory / "maps" / "sim_0000.fits", directory / "maps" / "no_cutout.fits")
    for kind in ("maps", "cutouts"):
        (directory / kind / "sim_0005.fits").rename(directory / kind / f"{MARKUP_ID}.fits")
    options = {"cutouts": directory / "cutouts", "workers": 1, "progress": False}
    survey.batch(directory / "maps", directory / "rows", **options)
    assert main(["report", str(directory / "rows"), "-o", str(directory / "pages"), "--quiet"]) == 0
    return directory


@pytest.mark.parametrize(
    "text",
    [
        "id,verdict\nsim_0001,reject\nsim_0002,accept\n",
        "ID;Verdict\nsim_0001;Rejected\n\nsim_0002;ACCEPT\nsim_0003;\n",
    ],
)
def test_read_results_applies_saved_and_handwritten_verdicts(
    report_directory, tmp_path, text, capsys
):
    (path := tmp_path / "verdicts.csv").write_text(text)
    assert len(survey.read_results(report_directory / "rows", verdicts=path)) == 5
    (row,) = survey.read_results(report_directory / "rows", verdicts=path, accepted_only=True)
    assert row["id"] == "sim_0002"
    assert (
        main(
            [
                "figures",
                str(report_directory / "rows"),
                "--verdicts",
                str(path),
                "-o",
                str(tmp_path),
            ]
        )
        == 0
    )
    assert "Of 5 galaxies" in capsys.readouterr().out


def test_read_results_rejects_invalid_verdicts_and_warns_of_unknown_ids(report_directory):
    def read_with_verdicts(names, verdicts):
        return survey.read_results(
            report_directory / "rows", verdicts=Table({"id": names, "verdict": verdicts})
        )

    with pytest.raises(FormatError, match="'maybe'"):
        read_with_verdicts(["sim_0001"], ["maybe"])
    with pytest.raises(FormatError, match="both"):
        read_with_verdicts(["sim_0001"] * 2, ["accept", "reject"])
    with pytest.raises(ValueError, match="match no id"):
        read_with_verdicts(["other"], ["reject"])
    with pytest.warns(Zb3dWarning, match="'other'"):
        assert len(read_with_verdicts(["other", "sim_0001"], ["reject"] * 2)) == 5


def test_report_traces_the_arms_and_bar_that_the_batch_measured(sample, tmp_path):
    options = {"cutouts": sample / "cutouts", "measure": ["arms", "bar"], "workers": 1}
    survey.batch(sample / "maps" / "sim_0001.fits", tmp_path, **options)
    table, settings = read_batch(tmp_path)
    (job,) = reports._generate_jobs(table, settings, {})
    state = report_cards._restore_state(job, reports._restore_options(settings), MIN_PEAK)
    features = measure_features(state)
    assert features.arms.n_arms == job.numbers["arms_n_arms"] > 0
    for name in ("pitch_angle", "pitch_angle_error"):
        assert getattr(features.arms, name).value == pytest.approx(job.numbers[f"arms_{name}"])
    assert features.bar.length.value == pytest.approx(job.numbers["bar_length"], rel=0.01)


def test_report_rejects_existing_output_and_output_inside_results(report_directory):
    with pytest.raises(FileExistsError):
        survey.report(report_directory / "rows", report_directory / "pages")
    with pytest.raises(ValueError, match="outside the results directory"):
        survey.report(report_directory / "rows", report_directory / "rows" / "pages")


def test_report_has_notice_for_replaced_map_and_preserves_its_catalog(sample, tmp_path):
    path = shutil.copy(sample / "maps" / "sim_0001.fits", tmp_path)
    options = {"workers": 1, "progress": False}
    survey.batch(path, tmp_path / "rows", cutouts=sample / "cutouts", **options)
    shutil.copy(sample / "maps" / "sim_0002.fits", path)
    with pytest.warns(Zb3dWarning, match="sim_0001: no masks are shown"):
        page = survey.report(tmp_path / "rows", tmp_path / "pages", **options)
    assert "has changed or moved since the batch" in page.read_text("utf-8")
    (image,) = page.parent.glob("*/*.jpg")
    catalog = shutil.copy(sample / "catalog.ecsv", image.parent)
    with pytest.raises(ValueError, match=r"catalog\.ecsv would be replaced"):
        survey.report(tmp_path / "rows", page.parent, catalog=catalog, overwrite=True)
