import signal
import subprocess
import sys

import pytest

SCRIPT = """
import ctypes, signal, sys, time
from joinsmith.cli.stopping import stopping_on_signals
from joinsmith.files import atomic

def plain():
    signal.raise_signal(int(sys.argv[1]))

def disguised():
    try:
        plain()
    except KeyboardInterrupt:
        raise RuntimeError("Query interrupted") from None

def dropped():
    ctypes.CFUNCTYPE(None)(plain)()
    for _ in range(1000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
with stopping_on_signals(), atomic("out.csv") as temporary:
    temporary.write_text("half")
    globals()[sys.argv[2]]()
"""


@pytest.mark.parametrize(
    ("number", "way"),
    [(signal.SIGINT, "plain"), (signal.SIGTERM, "plain"), (signal.SIGINT, "disguised"), (signal.SIGINT, "dropped")],
)
def test_a_signal_stops_the_work_and_leaves_no_file_whatever_a_library_makes_of_it(tmp_path, number, way):
    command = [sys.executable, "-c", SCRIPT, str(int(number)), way]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert (ended.returncode, ended.stderr) == (128 + number, "Interrupted.\n")
    assert list(tmp_path.iterdir()) == []
