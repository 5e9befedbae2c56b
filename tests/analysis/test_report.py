import base64
import csv
import html
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
from made_up_results import runs, stored

import biconjugate as bc

nan = np.nan
LABEL = "=1+1 <i>$x^$</i> & 强"

# The report allows no scripts, so a page around it asks the browser what it shows.
PROBE = """<iframe src="report.html" width="{width}" height="800"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document, images = [...page.images];
  document.querySelector("pre").textContent = [
    page.querySelector(".headline").innerText,
    page.querySelectorAll("i").length,
    images.filter(image => image.naturalWidth > 0).length,
    page.documentElement.scrollWidth <= {width},
  ].join("\\n");
}};
</script>"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    common = {"environment": "../<i>hill</i>", "hidden": [8, 8], "diagnostics": True}
    stored(
        folder,
        runs(LABEL, np.arange(-200, -180), algorithm="qrc", stepsize=0.1, **common),
        runs(LABEL, np.arange(-300, -280), algorithm="qrc", stepsize=0.2, **common),
        runs("dqn", [-900] * 18 + [nan] * 2, stepsize=0.1, error="<i>boom</i>", **common),
    )
    return bc.report(folder)


@pytest.mark.parametrize("width", [400, 1200])
def test_a_browser_shows_the_page_alone_with_labels_as_text(page, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not on the PATH.")
    shutil.copy(page, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE.format(width=width))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " --no-sandbox"
    profile = f"--user-data-dir={tmp_path / 'profile'}"
    command = [browser, *flags.split(), profile, (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120).stdout
    answers = html.unescape(re.search("<pre>(.*?)</pre>", shown, re.DOTALL)[1]).splitlines()
    assert answers == [f"../<i>hill</i>: {LABEL} did better than dqn.", "0", "9", "true"]


def test_the_page_links_only_to_files_beside_it(page):
    text = page.read_text(encoding="utf-8")
    links = [link for link in re.findall(r'(?:href|src)="([^#"]+)"', text) if "data:" not in link]
    written = [str(path.relative_to(page.parent)) for path in page.parent.glob("*/*")]
    assert sorted(links) == sorted(written) and len(links) == 12
    assert "on the seeds that chose it" in text and "&lt;i&gt;boom" in text


def test_plots_keep_labels_as_text(page):
    first = re.search(r'base64,([^"]+)', page.read_text(encoding="utf-8"))[1]
    assert LABEL in ElementTree.fromstring(base64.b64decode(first)).itertext()


def test_tables_hold_every_run_and_no_formula(page):
    def rows(name):
        with (page.parent / "tables" / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    assert [len(rows(f"{name}.csv")) for name in ("summary", "settings", "runs")] == [2, 3, 60]
    best = rows("summary.csv")[0]
    assert (best["label"], best["mean"]) == (f"'{LABEL}", "-190.5")
    assert rows("runs.csv")[0]["hidden"] == "[8, 8]"


def test_control_and_prediction_share_a_report(tmp_path):
    stored(
        tmp_path,
        runs("qrc", [500], environment="Pole"),
        runs("td", [nan, nan], environment="pole", higher_is_better=False),
    )
    text = bc.report(tmp_path).read_text(encoding="utf-8")
    assert "Higher is better" in text and "Lower is better" in text and "Every run diverged" in text
    assert len(list(tmp_path.glob("figures/*-distribution.pdf"))) == 2


def test_a_real_study_in_which_td_diverges(tmp_path):
    (tmp_path / "study.toml").write_text(
        """
        environments = ["baird"]
        steps = 5000
        seeds = 10
        [algorithms.td]
        optimizer = "sgd"
        stepsize = 0.16
        [algorithms.tdrc]
        optimizer = "sgd"
        stepsize = 0.01
        """
    )
    bc.run(tmp_path / "study.toml", out=tmp_path / "out")
    text = bc.report(tmp_path / "out").read_text(encoding="utf-8")
    assert "tdrc did better than td." in text and "10 of 10 with td" in text
