"""Jobs on real cluster software, on this one machine. They need root, and .ci/full runs them.

TRAINMARK names the binary, and TRAINMARK_LAUNCHERS has the mpirun of Open MPI and of MPICH.
"""

import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    """trainmark is on the PATH, as after an installation, and the job runs in a scratch folder."""
    folder = Path(os.environ["TRAINMARK"]).resolve().parent
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
    monkeypatch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def launchers():
    return dict(zip(["openmpi", "mpich"], os.environ["TRAINMARK_LAUNCHERS"].split(":")))
