"""The HTML pages of whole rounds, in headless Chromium."""

import html
import json
import os
import re
import subprocess
import tarfile

import pytest

HOSTILE = '</td></summary></title><img src=x onerror="top.hacked=1"><script>top.hacked=1</script>'
PHONE_WIDTH = 390

HELPERS = """
const page = document.querySelector("iframe").contentDocument;
const all = (selector, within = page) => [...within.querySelectorAll(selector)];
const isShown = (element) => element.checkVisibility();
const unfoldAll = () => all("details").forEach((details) => (details.open = true));
const choose = (name, value) => {
  const select = page.querySelector(`select[name=${name}]`);
  select.value = value;
  select.dispatchEvent(new Event("change", { bubbles: true }));
};
const safety = () => ({
  hacked: Boolean(top.hacked), images: page.images.length, width: page.documentElement.scrollWidth,
  requests: page.defaultView.performance.getEntriesByType("resource").length,
});
"""


def in_browser(file, script, width=PHONE_WIDTH, flags=""):
    """What a script returns. It runs outside the page, which sits in a frame of that width."""
    frame = file.with_name("frame.html")
    frame.write_text(
        f'<meta charset="utf-8"><iframe width="{width}" srcdoc="{html.escape(file.read_text())}"></iframe>'
        f"<script>onload = () => {{{HELPERS} document.body.textContent = JSON.stringify((() => {{{script}}})());}}</script>"
    )
    flags += (
        " --headless --disable-gpu --disable-quic --no-first-run --disable-sync --hide-scrollbars "
        "--disable-background-networking --disable-component-update --user-data-dir=profile --dump-dom"
    )
    if os.geteuid() == 0:
        flags += " --no-sandbox"
    command = ["chromium", *flags.split(), frame.as_uri()]
    dom = subprocess.run(
        command, cwd=file.parent, capture_output=True, text=True, check=True, timeout=300
    ).stdout
    return json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))


def assert_is_safe_and_fits(found):
    assert found == {"hacked": False, "images": 0, "requests": 0, "width": PHONE_WIDTH}


@pytest.fixture
def round_one(tmp_path, shared):
    with tarfile.open(shared("corpus/v1.0.tar.xz")) as archive:
        archive.extractall(tmp_path / "round", filter="data")
    for file in (tmp_path / "round").glob("**/NVIDIA/systems/*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"submitter": HOSTILE}))
    return tmp_path / "round" / "v1.0"


def test_a_round_renders_sorts_and_keeps_names_as_text(trainmark, tmp_path, round_one):
    sets = trainmark("summarize", round_one, "--json", "--html=report.html")["sets"]
    found = in_browser(
        tmp_path / "report.html",
        """
        const folded = all("details.set[open]").length;
        const link = page.querySelector("tr[data-row] a");
        link.addEventListener("click", (event) => event.preventDefault());
        link.click();
        const unfolded = isShown(page.querySelector(link.hash + " svg"));
        const board = page.querySelector(".ranked");
        const sorted = () => {
          board.querySelector("th.time button").click();
          return all("td.time", board).map((cell) => parseFloat(cell.dataset.value));
        };
        unfoldAll();
        return {
          folded, unfolded, up: sorted(), down: sorted(), safety: safety(), text: board.textContent,
          times: all("td.time").map((cell) => [cell.textContent, parseFloat(cell.dataset.value)]),
          sets: Object.fromEntries(all("details.set").map((set) => [
            set.querySelector("p").textContent.split(",")[0],
            ["polyline", "line.target", "rect.fastest", "rect.band"].map((mark) => all(mark, set).length),
          ])),
        };
        """,
    )
    assert_is_safe_and_fits(found["safety"])
    assert HOSTILE in found["text"] and found["folded"] == 0 and found["unfolded"]
    scored = [time for time in found["up"] if time]
    assert len(scored) > 3 and scored == sorted(scored) == found["down"][: len(scored)][::-1]
    shown = sorted(minutes for _, minutes in found["times"] if minutes)
    assert shown == sorted(each["minutes"] for each in sets if each["minutes"])
    for text, minutes in found["times"]:
        if minutes:
            assert float(text.replace(",", "")) in (
                pytest.approx(minutes, rel=1e-3),
                pytest.approx(60 * minutes, rel=1e-3),
            )
    for each in sets:
        curves, lines, fastest, _ = found["sets"][os.path.relpath(each["path"], round_one)]
        if each["minutes"]:
            assert (curves, lines, fastest > 0) == (2 * len(each["runs"]), 3, True), each["path"]
    assert sum(band for *_, band in found["sets"].values()) > 10


def test_the_filters_show_what_rank_selects(trainmark, tmp_path, large_rounds):
    rows = trainmark("rank", large_rounds / "v4.1", "--json", "--html=report.html")["rows"]
    assert str(tmp_path) not in (tmp_path / "report.html").read_text()
    h100 = "NVIDIA H100-SXM5-80GB"
    steps = [
        ("org", "Dell"),
        ("benchmark", "retinanet"),
        ("accelerator", h100),
        ("count", "8"),
        ("org", ""),
        ("benchmark", "gpt3"),
    ]
    found = in_browser(
        tmp_path / "report.html",
        """
        unfoldAll();
        const count = (selector) => all(selector).filter(isShown).length;
        const state = () => ({
          rows: count("tr[data-row]"), boards: count(".board"), sets: count("details.set"),
          failures: count("#failures > ul > li"), dots: all(".scaling g:has(circle)").filter((dot) => page.defaultView.getComputedStyle(dot).display !== "none" && isShown(dot.closest(".board"))).length,
        });
        const isInView = (cell) => isShown(cell) && cell.getBoundingClientRect().right <= page.documentElement.clientWidth;
        return {
          title: page.title, first: page.querySelector("section").id, safety: safety(),
          inView: all("td.system, td.verdict").every(isInView),
          states: [state(), ...STEPS.map(([name, value]) => (choose(name, value), state()))],
        };
        """.replace("STEPS", json.dumps(steps)),
    )
    assert_is_safe_and_fits(found["safety"])
    assert found["title"] == "Time to train: MLPerf Training v4.1"
    assert found["first"] == "failures" and found["inView"]

    chosen = {}
    for step, state in zip([("org", ""), *steps], found["states"], strict=True):
        field = "accelerators" if step[0] == "count" else step[0]
        chosen[field] = step[1]
        kept = [row for row in rows if all(it in ("", str(row[k])) for k, it in chosen.items())]
        assert state == {
            "rows": len(kept),
            "boards": len({row["benchmark"] for row in kept}),
            "sets": len(kept),
            "failures": sum(row["verdict"] == "fail" for row in kept),
            "dots": sum(row["rank"] is not None for row in kept),
        }, chosen
    counts = [state["rows"] for state in found["states"]]
    assert counts[0] == 131 and counts[-1] == 0 and len(set(counts)) >= 6


def test_a_comparison_has_a_page_in_light_and_dark(trainmark, tmp_path, round_one):
    ours = round_one / "NVIDIA/results/dgxa100_ngc21.05_pytorch"
    theirs = next((round_one / "Google/results").glob("*/bert")).parent
    output = trainmark("compare", ours, theirs, "--json", "--html=compare.html")
    script = """
        const brightness = (colour) => colour.match(/\\d+/g).slice(0, 3).reduce((sum, it) => sum + Number(it), 0);
        const style = page.defaultView.getComputedStyle(page.body);
        return {
          safety: safety(), text: page.body.textContent, charts: all("svg").length,
          isDark: brightness(style.backgroundColor) < brightness(style.color),
        };
    """
    for is_dark, flags in [(False, ""), (True, "--blink-settings=preferredColorScheme=0")]:
        found = in_browser(tmp_path / "compare.html", script, flags=flags)
        assert_is_safe_and_fits(found["safety"])
        assert found["isDark"] == is_dark and found["charts"] == 3 * len(output["benchmarks"])
    for each in output["benchmarks"]:
        assert each["conclusion"] in found["text"]
        assert f"time to train: {each['time_ratio']:.3f}" in found["text"]
    assert HOSTILE in found["text"] and str(tmp_path) not in found["text"]
