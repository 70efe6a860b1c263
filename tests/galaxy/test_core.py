"""Immutability, `replace` and pickling of `Galaxy`."""

import pickle
from unittest.mock import Mock

import numpy as np
import pytest

import zb3d
from zb3d.galaxy import assembly


@pytest.fixture(scope="module")
def assembled(galaxy):
    return zb3d.Galaxy(galaxy.segmentation, cutout=galaxy.cutout, maps={"CO": galaxy.ifu["Halpha"]})


@pytest.mark.parametrize("name", ["disk", "masks", "segmentation", "arms", "new_attribute"])
def test_assignment_and_deletion_raise_and_name_replace(assembled, name):
    with pytest.raises(AttributeError, match="replace"):
        setattr(assembled, name, None)
    with pytest.raises(AttributeError, match="replace"):
        delattr(assembled, name)


@pytest.mark.parametrize("name", ["maps", "alignment"])
def test_mappings_are_read_only(assembled, name):
    with pytest.raises(TypeError):
        getattr(assembled, name)["CO"] = None


def test_replace_disk_measures_arms_again(assembled):
    original_pitch = assembled.arms.pitch_angle
    disk = assembled.disk.replace(axis_ratio=0.5)
    replaced = assembled.replace(disk=disk)
    expected = zb3d.Galaxy(assembled.segmentation, cutout=assembled.cutout, disk=disk)
    assert replaced.arms.pitch_angle == expected.arms.pitch_angle != original_pitch
    assert assembled.arms.pitch_angle == original_pitch and list(replaced.maps) == ["CO"]


def test_replace_can_remove_exclusions(galaxy):
    excluded = np.zeros(galaxy.segmentation.shape, bool)
    excluded[:10] = True
    masked = zb3d.Galaxy(galaxy.segmentation, disk=galaxy.disk, exclude=excluded)
    excluded[:] = False
    assert masked.replace(id="copy").masks.excluded[:10].all()
    assert not masked.replace(exclude=None).masks.excluded.any()


def test_replace_predicts_only_if_segmentation_is_none(galaxy, monkeypatch):
    predict = Mock(return_value=galaxy.segmentation)
    monkeypatch.setitem(vars(assembly), "predict", predict)
    predicted = zb3d.Galaxy(cutout=galaxy.cutout, disk=galaxy.disk)
    replaced = predicted.replace(threshold={"percentile": 50})
    assert predict.call_count == 1 and replaced.id == predicted.id
    assert replaced.masks.arm.sum() > predicted.masks.arm.sum()
    predicted.replace(segmentation=None)
    assert predict.call_count == 2


def test_replace_rejects_unknown_argument_and_unused_weights(assembled):
    with pytest.raises(TypeError, match="masks"):
        assembled.replace(masks=None)
    with pytest.raises(ValueError, match="segmentation=None"):
        assembled.replace(weights="other.safetensors")


def test_pickle_preserves_measurements_and_immutability(assembled):
    expected = assembled.measure("bar")
    restored = pickle.loads(pickle.dumps(assembled))
    for result in (restored, restored.replace()):
        row = result.measure("bar")
        assert (row["bar_length"], row["CO_arm"]) == (expected["bar_length"], expected["CO_arm"])
    with pytest.raises(AttributeError, match="replace"):
        restored.disk = None
