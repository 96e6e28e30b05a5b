"""Derive the slabs in benchmarks/unet3d/data from the Colin27 scan in Debian's mricron-data.

    apt-get download mricron-data && dpkg --extract mricron-data_*.deb mricron
    python scripts/derive_unet3d_mini.py mricron/usr/share/mricron/templates [--check]

Voxels are means over cubes of 4 mm. One is brain if most of its cube is.
"""

import io
from pathlib import Path

import nibabel
import numpy as np
from derivation import write_or_check

MILLIMETRES = 4
# From back to front, in millimetres. The gap keeps neighbouring slices from leaking.
SLABS = {"back": (0, 136), "front": (144, 208)}


def coarsen(volume: np.ndarray) -> np.ndarray:
    x, y, z = (side // MILLIMETRES for side in volume.shape)
    whole = volume[: x * MILLIMETRES, : y * MILLIMETRES, : z * MILLIMETRES]
    cubes = whole.reshape(x, MILLIMETRES, y, MILLIMETRES, z, MILLIMETRES)
    return np.asarray(cubes.mean(axis=(1, 3, 5)))


def derive(templates: Path) -> dict[str, bytes]:
    head, brain = (
        nibabel.Nifti1Image.from_filename(templates / f"{name}.nii.gz").get_fdata()
        for name in ("ch2", "ch2bet")
    )
    image, labels = coarsen(head).round(), coarsen(brain > 0) > 0.5
    cuts = {
        name: np.s_[None, :, start // MILLIMETRES : stop // MILLIMETRES]
        for name, (start, stop) in SLABS.items()
    }
    image = (image - image[cuts["back"]].mean()) / image[cuts["back"]].std()
    files = {}
    for name, cut in cuts.items():
        for part, array in (("x", image.astype("<f4")), ("y", labels.astype("u1"))):
            file = io.BytesIO()
            np.save(file, np.ascontiguousarray(array[cut]))
            files[f"{name}_{part}.npy.gz"] = file.getvalue()
    return files


if __name__ == "__main__":
    write_or_check("benchmarks/unet3d", derive, __doc__)
