"""3D U-Net's preparation against PyTorch, and its reference preset at full size."""

import nibabel
import numpy as np
import pytest
import torch
from own_logs import faulted_keys


@pytest.mark.parametrize(("stored", "ending"), [("<f4", ".nii.gz"), (">i2", ".nii")])
def test_kits_cases_are_resampled_as_the_reference_does(
    trainmark, tmp_path, formats, stored, ending
):
    scan = nibabel.load(formats / "ct/example_ct_sm.nii.gz")
    organs = nibabel.load(formats / "ct/example_seg.nii.gz").get_fdata()
    labels = ((organs == 2) + 2 * (organs == 3)).astype("u1")
    for case in ("case_00000", "case_00001"):
        (tmp_path / "raw" / case).mkdir(parents=True)
        for name, values, dtype in [
            ("imaging", scan.get_fdata() + 0.25, stored),
            ("segmentation", labels, "u1"),
        ]:
            header = nibabel.Nifti1Header(endianness=">" if stored[0] == ">" else "<")
            header.set_data_dtype(dtype)
            nibabel.save(
                nibabel.Nifti1Image(values, scan.affine, header),
                tmp_path / "raw" / case / (name + ending),
            )
    assert trainmark("data", "prepare", "unet3d", "raw", "--out=data").returncode == 0

    image = nibabel.load(tmp_path / "raw/case_00000" / f"imaging{ending}")
    sides = (np.array(image.header.get_zooms(), float) / [1.6, 1.2, 1.2] * image.shape).astype(int)

    def resized(values, **mode):
        values = torch.nn.functional.interpolate(
            torch.tensor(values).float()[None, None], sides.tolist(), **mode
        )
        lack = np.maximum(128 - sides, 0)
        return np.pad(values[0].numpy(), [(0, 0), *zip(lack // 2, lack - lack // 2)], "edge")

    expected = (
        resized(image.get_fdata(), mode="trilinear", align_corners=True).clip(-79, 304) - 101
    ) / 76.9
    np.testing.assert_allclose(np.load(tmp_path / "data/case_00000_x.npy"), expected, atol=2e-4)
    np.testing.assert_array_equal(np.load(tmp_path / "data/case_00000_y.npy"), resized(labels))
    assert (tmp_path / "data/evaluation_cases.txt").read_text() == "case_00000\n"


def test_a_closed_log_lacks_only_its_accuracy(trainmark, tmp_path):
    rng, shape = np.random.default_rng(0), (1, 128, 130, 128)
    labels = np.zeros(shape, "u1")
    labels[:, 20:70, 30:80, 40:90], labels[:, 40:50, 50:60, 60:70] = 1, 2
    np.save(tmp_path / "y.npy", labels)
    image = (rng.standard_normal(shape) + labels).astype("i1")
    (tmp_path / "data").mkdir()
    for case in range(210):
        # Equal images would rightly be unfit.
        np.save(tmp_path / f"data/case_{case:05}_x.npy", np.roll(image, case))
        (tmp_path / f"data/case_{case:05}_y.npy").hardlink_to(tmp_path / "y.npy")
    ran = trainmark(
        "run", "unet3d", "--preset=reference", "--data=data", "--max-steps=1", "--log=log.txt"
    )
    assert ran.returncode == 1 and "after 1 steps" in ran.stderr and "not fit" not in ran.stderr
    assert faulted_keys(tmp_path / "log.txt") == {"eval_accuracy"}


@pytest.mark.parametrize("form", ["sform", "qform"])
def test_labels_must_lie_on_the_grid_of_their_image(trainmark, tmp_path, formats, form):
    for folder in ("images", "labels"):
        (tmp_path / folder).mkdir()
    turned = np.eye(4)
    turned[:3, :3] = nibabel.eulerangles.euler2mat(0.3, 0.7, -1.1) * [1, 1, -1]

    def save(path, affine, form):
        image = nibabel.Nifti1Image(np.eye(4, dtype="u1")[None].repeat(4, 0), None)
        getattr(image, f"set_{form}")(affine, 1)
        image.to_filename(tmp_path / path)

    for case in "ab":
        save(f"images/{case}.nii", turned, "sform")
        save(f"labels/{case}.nii", turned, form)
    assert trainmark("data", "prepare", "unet3d", ".", "--out=aligned").returncode == 0
    save("labels/b.nii", turned * [-1, 1, 1, 1], form)
    assert (
        "b.nii has another orientation"
        in trainmark("data", "prepare", "unet3d", ".", "--out=mirrored", refused=True).stderr
    )
