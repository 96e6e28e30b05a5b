"""Open MPI between two network namespaces that the test makes, joined by two virtual cables.

As on a cluster, the launcher has a network of its own beside that of the ranks.
"""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

SUBNETS = {"control": "10.213.0", "cable": "10.213.1"}
# Stands in for ssh: it drops the options and the host, and runs the rest on the second node.
REMOTE_SHELL = """#!/bin/sh
while [ "${{1#-}}" != "$1" ]; do shift; done
shift
exec ip netns exec {namespace} unshare --uts sh -c "hostname second; $*"
"""


def ip(*arguments):
    return subprocess.run(["ip", *arguments], check=True, capture_output=True, text=True).stdout


@pytest.fixture
def nodes():
    names = [f"trainmark-{os.getpid()}-{index}" for index in (1, 2)]
    for name in names:
        ip("netns", "add", name)
    try:
        for link, subnet in SUBNETS.items():
            ip("-n", names[0], "link", "add", link, "type", "veth", "peer", link, "netns", names[1])
            for number, name in enumerate(names, 1):
                ip("-n", name, "address", "add", f"{subnet}.{number}/24", "dev", link)
                ip("-n", name, "link", "set", link, "up")
                ip("-n", name, "link", "set", "lo", "up")
        yield names
    finally:
        for name in names:
            for process in ip("netns", "pids", name).split():
                subprocess.run(["sh", "-c", f"kill -9 {process}"], check=False)
            ip("netns", "delete", name)


def job(nodes, launchers, *options):
    """The command that starts one rank on each node, with the launcher on the first."""
    shell = Path("remote-shell").resolve()
    shell.write_text(REMOTE_SHELL.format(namespace=nodes[1]))
    shell.chmod(0o755)
    hosts = ",".join(f"{SUBNETS['control']}.{number}" for number in (1, 2))
    over_tcp = "--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include cable"
    starting = f"--prtemca plm_ssh_agent {shell} --prtemca prte_if_include control"
    program = Path(os.environ["TRAINMARK"]).resolve()
    launcher = [launchers["openmpi"], "-n", "2", "--host", hosts, "--bind-to", "none"]
    launcher += [*starting.split(), *over_tcp.split()]
    run = [program, "run", "dlrm", "--seed=1", "--threads=1", *options]
    return ["ip", "netns", "exec", nodes[0], *launcher, *run]


def test_a_run_over_the_cable_reaches_its_target(nodes, launchers):
    command = job(nodes, launchers)
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode == 0 and '"success"' in done.stdout, done.stderr
    statistics = ip("-n", nodes[1], "-statistics", "link", "show", "cable")
    assert int(re.search(r"RX:.*\n\s*(\d+)", statistics)[1]) > 1e7


@pytest.mark.parametrize("links", [["cable"], ["cable", "control"]])
def test_a_cut_cable_ends_the_job_with_no_successful_stop(nodes, launchers, links):
    endless = ["--set=target=0.99", "--set=epochs=9999", "--rank-timeout=4"]
    command = job(nodes, launchers, *endless)
    # A file, since a process that outlived the job would keep a pipe open.
    output = Path("output.txt")
    with output.open("w") as file:
        running = subprocess.Popen(command, stdout=file, stderr=subprocess.STDOUT)
    wait_until(lambda: "eval_accuracy" in output.read_text(), output)
    for link in links:
        ip("-n", nodes[1], "link", "set", link, "down")

    wait_until(lambda: not any(map(has_a_trainer, nodes)), output)
    # A launcher that is cut off from its own helper may wait for that until TCP gives up.
    if "control" not in links:
        wait_until(lambda: running.poll() is not None, output)
        assert running.returncode != 0
    wait_until(lambda: "has stopped or is cut off" in output.read_text(), output)
    assert '"success"' not in output.read_text() and "RESULT" not in output.read_text()


def wait_until(condition, output):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, output.read_text()[-1500:]
        time.sleep(0.2)


def has_a_trainer(node):
    processes = ",".join(ip("netns", "pids", node).split())
    names = subprocess.run(["ps", "-o", "comm=", "-p", processes], capture_output=True, check=False)
    return b"trainmark" in names.stdout
