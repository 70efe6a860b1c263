"""Prediction of many images, in threads and in processes."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import zb3d
from zb3d import predict
from zb3d.exceptions import FormatError


@pytest.fixture(scope="module")
def rgb_image(galaxy):
    return galaxy.cutout.rgb(424)[::-1]


def test_predict_many_result_is_independent_of_other_inputs(rgb_image, galaxy, tmp_path):
    (tmp_path / "bad.png").write_text("no")
    results = [
        result for _, result in zb3d.predict_many([galaxy.cutout, tmp_path / "bad.png", rgb_image])
    ]
    assert isinstance(results[1], FormatError)
    np.testing.assert_array_equal(results[2].spiral, predict(rgb_image).spiral)


def test_predict_many_preserves_order_and_torch_thread_count(rgb_image):
    thread_count, images = (
        torch.get_num_threads(),
        [np.roll(rgb_image, n, axis=1) for n in range(30)],
    )
    results = list(zb3d.predict_many(iter(images)))
    assert all(source is original for (source, _), original in zip(results, images, strict=True))
    np.testing.assert_array_equal(results[27][1].spiral, predict(images[27]).spiral)
    with ThreadPoolExecutor() as pool:
        assert (
            torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == thread_count
        )


def test_predict_many_gives_same_results_with_reader_processes(sample, rgb_image, tmp_path):
    images = [*sorted((sample / "cutouts").iterdir()) * 3, tmp_path / "absent.png", rgb_image]
    in_threads, in_processes = (list(zb3d.predict_many(iter(images), readers=n)) for n in (0, 2))
    assert all(
        source is original for (source, _), original in zip(in_processes, images, strict=True)
    )
    assert isinstance(in_processes.pop(-2)[1], FileNotFoundError) and in_threads.pop(-2)
    for (_, expected), (_, actual) in zip(in_threads, in_processes, strict=True):
        np.testing.assert_allclose(expected.spiral, actual.spiral, atol=8.01 / 255)
        assert expected.meta == actual.meta and expected.grid.is_equivalent(actual.grid)


def test_reader_and_writer_modules_do_not_import_torch():
    code = (
        "import sys, zb3d.segmentation.framing, zb3d.cli.common; sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
