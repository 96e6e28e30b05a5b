"""The manual's sbatch command, on Slurm with two nodes that listen on this machine's loopback."""

import json
import os
import re
import shlex
import socket
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NODES = ["node1", "node2"]
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
TmpFS={folder}/%n
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs={cores} RealMemory=1000
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs={cores} RealMemory=1000
PartitionName=all Nodes=ALL Default=YES
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=60).stdout


@pytest.fixture
def slurm(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("slurm")
    for name in ["state", *NODES]:
        (folder / name).mkdir()
    configuration = CONFIGURATION.format(
        host=socket.gethostname().split(".")[0],
        ports=[free_port() for _ in range(3)],
        folder=folder,
        cores=len(os.sched_getaffinity(0)),
    )
    (folder / "slurm.conf").write_text(configuration)
    monkeypatch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
    commands = [["slurmctld", "-D"], *(["slurmd", "-D", "-N", node] for node in NODES)]
    daemons = [subprocess.Popen(command) for command in commands]
    try:
        deadline = time.monotonic() + 60
        while output_of("sinfo", "--noheader", "--format=%D %t").strip() != "2 idle":
            assert time.monotonic() < deadline, "Slurm's nodes did not come up"
            time.sleep(0.5)
        yield
    finally:
        output_of("scancel", "--user=root")
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()


def documented_command():
    manual = (ROOT / "docs/clusters.md").read_text()
    return shlex.split(re.search(r"^sbatch --nodes=2 .*", manual, re.MULTILINE)[0], comments=True)


@pytest.mark.parametrize(("mpi", "plugin"), [("openmpi", None), ("mpich", "pmi2")])
def test_the_documented_command_ends_in_a_score(slurm, launchers, monkeypatch, mpi, plugin):
    # As `module load` would.
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{Path(launchers[mpi]).parent}")
    if plugin:
        monkeypatch.setenv("MPI_PLUGIN", plugin)
    # The two nodes share one machine, but must talk as if they did not.
    for name, value in {
        "OMPI_MCA_pml": "ob1",
        "OMPI_MCA_btl": "self,tcp",
        "OMPI_MCA_btl_tcp_if_include": "lo",
        "MPIR_CVAR_CH4_NETMOD": "ofi",
        "FI_PROVIDER": "tcp",
        "FI_TCP_IFACE": "lo",
    }.items():
        monkeypatch.setenv(name, value)
    Path("scripts").symlink_to(ROOT / "scripts")

    sbatch, *arguments = documented_command()
    status = subprocess.run([sbatch, "--wait", *arguments], check=False, timeout=400).returncode
    assert status == 0, next(Path().glob("slurm-*.out")).read_text()

    logs = sorted(Path("runs/dlrm").glob("result_*.txt"))
    assert len(logs) == 5
    for log in logs:
        line = next(line for line in log.read_text().splitlines() if "trainmark_build" in line)
        build = json.loads(line.removeprefix(":::MLLOG"))["value"]
        assert build["ranks"] == 2
        assert build["threads"] == max(1, len(os.sched_getaffinity(0)) // 2)
    summary = subprocess.run(
        ["trainmark", "summarize", "runs/dlrm"], capture_output=True, text=True, check=True
    )
    assert "score" in summary.stdout.lower(), summary.stdout
