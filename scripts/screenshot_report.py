"""Make the README's picture: the start of a report, beside its first features. It needs Chromium.

python scripts/screenshot_report.py joinsmith-demo/report.html docs/report.png
"""

import html
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PAGE = """<body style="margin: 0; display: flex; gap: 2px; background: #dfe3e8">
<style>iframe {{ flex: 1; height: 100vh; border: 0 }}</style>
<iframe srcdoc="{0}"></iframe><iframe srcdoc="{0}"></iframe>
<script>onload = () => {{
  const heading = [...frames[1].document.querySelectorAll("h2")].find(each => each.textContent == "Importance");
  frames[1].scrollTo(0, heading.offsetTop - 36);
}}</script>"""


def screenshot(report: Path, picture: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        page.write_text(PAGE.format(html.escape(report.read_text(encoding="utf-8"))), encoding="utf-8-sig")
        command = ["chromium", "--headless", "--hide-scrollbars", "--window-size=2000,1220", "--no-first-run"]
        command += [
            f"--disable-{part}" for part in ("gpu", "quic", "background-networking", "component-update", "sync")
        ]
        command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        subprocess.run([*command, f"--user-data-dir={folder}", f"--screenshot={picture}", page.as_uri()], check=True)


if __name__ == "__main__":
    screenshot(Path(sys.argv[1]), Path(sys.argv[2]).absolute())
