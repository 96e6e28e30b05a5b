"""What a run shows on a real terminal of 80 columns."""

import os
import pty
import re
import subprocess
import termios

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
CONTROL = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def on_terminal(folder, *arguments, **variables):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    process = subprocess.Popen(
        [os.environ["TRAINMARK"], *arguments],
        cwd=folder,
        env=inherited | {"TERM": "xterm"} | variables,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    shown = b""
    try:
        while chunk := os.read(ours, 65536):
            shown += chunk
    except OSError:
        pass  # Linux ends a terminal's output with EIO.
    os.close(ours)
    assert process.wait() == 0, shown
    return shown.decode()


def test_the_bar_keeps_quality_target_and_end_within_the_line(tmp_path):
    shown = on_terminal(tmp_path, "run", "bert", "--seed=1", "--log=log.txt")
    frames = [line for line in re.split("[\r\n]", CONTROL.sub("", shown)) if "% " in line]
    assert frames and all(len(frame) <= 80 and "(target >= 0.22)" in frame for frame in frames)
    assert any(
        re.search(r"0\.\d{4} \(target >= 0.22\), (about|at most) \d+ s left", it) for it in frames
    )
    assert COLOUR.search(shown)


def test_no_color_is_honoured_on_a_terminal(tmp_path):
    shown = on_terminal(tmp_path, "run", "dlrm", "--seed=1", "--log=log.txt", NO_COLOR="1")
    assert "reached AUC" in shown and not COLOUR.search(shown)
