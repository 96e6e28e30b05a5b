"""The HTML report of a whole round, in headless Chromium at a phone's width."""

import html
import json
import re
import subprocess
import tarfile

HOSTILE = '</td></summary></title><img src=x onerror="top.hacked=1"><script>top.hacked=1</script>'

# Runs outside the page, which sits in a frame as narrow as a phone.
PROBE = """
const page = document.querySelector("iframe").contentDocument;
const minutes = () => [...page.querySelectorAll("#scores tbody tr")].map((row) => row.cells[1].textContent);
const sorted = () => (page.querySelectorAll("#scores th button")[1].click(), minutes());
const folded = page.querySelectorAll("details[id][open]").length;
page.querySelectorAll("details").forEach((details) => (details.open = true));
document.body.textContent = JSON.stringify({
  folded, up: sorted(), down: sorted(), hacked: Boolean(top.hacked), images: page.images.length,
  width: page.documentElement.scrollWidth, text: page.querySelector("#scores").textContent,
  requests: page.defaultView.performance.getEntriesByType("resource").length,
  sets: [...page.querySelectorAll("details[id]")].map((set) =>
    ["polyline", "line.target", "rect.fastest", "rect.band"].map((mark) => set.querySelectorAll(mark).length)),
});
"""


def test_a_round_renders_sorts_and_keeps_names_as_text(trainmark, tmp_path, shared):
    with tarfile.open(shared("corpus/v1.0.tar.xz")) as archive:
        archive.extractall(tmp_path / "round", filter="data")
    for file in (tmp_path / "round").glob("**/NVIDIA/systems/*.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"submitter": HOSTILE}))
    sets = trainmark("summarize", "round", "--ruleset=1.0", "--json", "--html=report.html")["sets"]
    page = html.escape((tmp_path / "report.html").read_text())
    (tmp_path / "frame.html").write_text(
        f'<meta charset="utf-8"><iframe width="360" srcdoc="{page}"></iframe><script>onload = () => {{{PROBE}}}</script>'
    )
    flags = (
        "--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync "
        "--disable-background-networking --disable-component-update --user-data-dir=profile --dump-dom"
    )
    command = ["chromium", *flags.split(), (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True, timeout=300
    ).stdout
    found = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))

    assert (found["hacked"], found["images"], found["requests"], found["folded"]) == (
        False,
        0,
        0,
        0,
    )
    assert HOSTILE in found["text"] and found["width"] <= 360
    scores = sorted(each["minutes"] for each in sets if each["minutes"])
    for shown, expected in [(found["up"], scores), (found["down"], scores[::-1])]:
        assert len(shown) == len(sets) > 20
        assert all(
            abs(float(text.split()[0]) / score - 1) < 1e-4 for text, score in zip(shown, expected)
        )
    for (curves, lines, fastest, _), each in zip(found["sets"], sets, strict=True):
        if each["minutes"]:
            assert (curves, lines, fastest > 0) == (2 * len(each["runs"]), 3, True), each["path"]
    assert sum(band for *_, band in found["sets"]) > 10
