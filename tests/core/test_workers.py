import os
import signal
import subprocess
import sys

import psutil
import pytest

from picmill.core.errors import RunError
from picmill.core.machine import cores
from picmill.core.workers import in_chunks
from tests.product import wait_until

pytestmark = pytest.mark.skipif(cores() == 1, reason="one core uses no worker processes")

# With no guard around it, as users write their scripts.
SCRIPT = """
import os, time
from picmill.core.workers import in_chunks
print("started")
print(*set(in_chunks(lambda chunk: [os.getpid()], range(50), 1)), flush=True)
in_chunks(lambda chunk: time.sleep(60), range(50), 1)
"""


def test_results_keep_their_order_and_come_from_other_processes():
    results = in_chunks(lambda chunk: [(value, os.getpid()) for value in chunk], range(1000), 7)
    assert [value for value, _ in results] == list(range(1000))
    assert os.getpid() not in {pid for _, pid in results}


def test_a_dead_worker_is_a_clear_error_and_the_next_call_works():
    with pytest.raises(RunError, match="worker process died"):
        in_chunks(lambda chunk: os.kill(os.getpid(), signal.SIGKILL), range(20), 1)
    assert in_chunks(list, range(20), 1) == list(range(20))


def test_workers_do_not_rerun_the_script_or_outlive_it(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, text=True) as script:
        assert script.stdout.readline() == "started\n"
        workers = [psutil.Process(int(pid)) for pid in script.stdout.readline().split()]
        script.kill()
    wait_until(lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers))


def test_scripts_in_the_working_folder_are_not_imported(tmp_path):
    for name in ("signal", "loky"):
        (tmp_path / f"{name}.py").write_text("open('ran', 'w')")
    program = "from picmill.core.workers import in_chunks; assert in_chunks(list, range(20), 1) == list(range(20))"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/script.py").write_text(program)
    subprocess.run([sys.executable, "bin/script.py"], cwd=tmp_path, check=True)
    assert not (tmp_path / "ran").exists()
