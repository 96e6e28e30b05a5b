"""The wheel in TRAINMARK_WHEELS, installed in a clean environment outside the checkout."""

import os
import subprocess
import sys
import sysconfig
import textwrap
import venv
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    [wheel] = Path(os.environ["TRAINMARK_WHEELS"]).glob("*.whl")
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-index", wheel], check=True)
    return folder


@pytest.fixture
def inside(environment, tmp_path):
    """Runs a command of the environment with no PATH, and none of the tests' variables."""

    def run(program, *arguments):
        command = [environment / "bin" / program, *arguments]
        variables = {"HOME": str(tmp_path), "PATH": ""}
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def python(inside):
    """Runs a script there. The module is imported first, so it cannot lean on what pandas brings."""

    def run(script):
        start = f"import sys, trainmark\nsys.path.append({sysconfig.get_path('purelib')!r})\nimport pandas, pytest\n"
        return inside("python", "-c", start + textwrap.dedent(script))

    return run


def test_the_commands_train_and_the_module_reads_what_they_wrote(inside, python):
    assert "PASS: 5 of 5 runs" in inside("trainmark", "trials", "dlrm", "--seed=1", "--out=-runs")
    assert "dlrm" in inside("run_and_time", "--help")
    assert inside("python", "-m", "trainmark", "--version").startswith("trainmark ")
    python("""
        [summary] = trainmark.summarize("-runs")
        runs = pandas.DataFrame(summary["runs"])
        assert summary["minutes"] == pytest.approx(runs.minutes.sort_values()[1:4].mean())
        assert (summary["metric"], summary["mlperf"], list(runs.seed)) == ("AUC", False, [1, 2, 3, 4, 5])

        log = pandas.DataFrame(trainmark.read_log("-runs/result_0.txt"))
        last = log[log.key == "eval_accuracy"].iloc[-1]
        assert last.value == runs.quality[0] >= 0.775
        assert last.epoch_num - 1 == pytest.approx(runs.work_done[0], abs=1e-3)
        assert log.seconds.iloc[-1] == pytest.approx(60 * runs.minutes[0])

        [row] = trainmark.compare("-runs", "-runs")
        assert (row["time_ratio"], row["minutes_a"]) == (1, summary["minutes"])
        assert [row["rank"] for row in trainmark.rank("-runs")] == [None]
    """)


def test_rows_have_the_keys_of_their_types_and_answer_a_question(python, large_rounds):
    python("""
        from pathlib import Path
        dell = "Dell/results/XE9680x8H200-SXM-141GB"
        summaries = trainmark.summarize("rounds/v5.0/Dell")
        for rows, kind in [
            (trainmark.check("rounds/v4.1"), trainmark.CheckRow),
            (summaries, trainmark.SummaryRow),
            (summaries[0]["runs"], trainmark.RunRow),
            (trainmark.rank(Path("rounds"), mine=f"rounds/v5.0/{dell}"), trainmark.RankRow),
            (trainmark.compare(f"rounds/v5.0/{dell}/rgat", f"rounds/v4.1/{dell}/gnn"), trainmark.CompareRow),
        ]:
            assert set(pandas.DataFrame(rows).columns) - {"work"} == set(kind.__annotations__), kind

        checked = pandas.DataFrame(trainmark.check("rounds/v4.1"))
        failing = checked[(checked.kind == "set") & (checked.verdict == "fail")]
        assert list(failing.org) == ["Dell", "Google", "Google"] and "RCP" in failing.reason.iloc[0]
        lenient = trainmark.check("rounds/v5.0", ignore="placeholder")
        assert "placeholder" not in {it["code"] for row in lenient for it in row["findings"]}

        board = pandas.DataFrame(trainmark.rank("rounds/v5.0", benchmark="bert", accelerators=8))
        assert set(board.accelerators) == {8} and board["rank"][board.minutes.idxmin()] == 1
    """)


def test_what_cannot_be_judged_raises(python):
    python("""
        from pathlib import Path
        record = ':::MLLOG {"time_ms": 1, "key": "loss", "value": NaN, "metadata": {}}\\n'
        Path("cut.txt").write_text(record + record[:30])
        for call in [trainmark.check, trainmark.summarize, trainmark.rank, trainmark.read_log]:
            with pytest.raises(trainmark.Error, match="cannot read absent"):
                call("absent")
        with pytest.raises(trainmark.Error, match="cut.txt:2: "):
            trainmark.read_log("cut.txt")
        with pytest.warns(match="cut.txt:2: "):
            [row] = trainmark.read_log("cut.txt", skip_malformed=True)
        assert row["value"] != row["value"]
        [row] = trainmark.check("cut.txt")
        assert (row["kind"], row["verdict"]) == ("log", "fail") and row["reason"]
    """)


def test_the_installed_module_is_typed(environment, tmp_path):
    (tmp_path / "use.py").write_text("import trainmark\ntrainmark.rank('x')[0]['minutse']\n")
    mypy = [sys.executable, "-m", "mypy", "--python-executable", environment / "bin/python"]
    done = subprocess.run(
        [*mypy, "use.py"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert 'TypedDict "RankRow" has no key "minutse"' in done.stdout
