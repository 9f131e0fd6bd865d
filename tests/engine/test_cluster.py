"""Real processes are killed in the middle of a study, which then ends as the serial run does."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from padtone_engine import PadtoneError, reports, run_study
from padtone_engine.planning.study_files import study_text
from padtone_engine.studies.cluster import cluster_pool
from tests.support.commands import padtone
from tests.support.studies import images_in, numbers, query, small_study

STUDY = small_study(seeds=20, steps=3)


@pytest.fixture(scope="module")
def serial(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("serial")
    return workspace, run_study(STUDY, workspace)


def assert_same(workspace, serial):
    assert images_in(workspace) == images_in(serial[0])
    assert query(workspace, "SELECT count(*), count(DISTINCT key) FROM items") == [(320, 320)]
    assert numbers(reports(workspace)[0]) == pytest.approx(numbers(serial[1]), abs=1e-5)


def test_a_killed_worker_loses_nothing_and_all_listen_on_loopback(serial, tmp_path):
    killed = []
    with cluster_pool(2, None) as pool:
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        assert {
            one.laddr.ip for process in processes for one in process.net_connections() if one.status == "LISTEN"
        } == {"127.0.0.1"}

        def kill_one(progress):
            if progress.done and not killed:
                killed.append(next(iter(pool.client.run(lambda: __import__("os").getpid()).values())))
                psutil.Process(killed[0]).kill()

        with cluster_pool(None, pool.client.scheduler.address) as joined:
            run_study(STUDY, tmp_path, kill_one, joined)
    assert killed
    assert_same(tmp_path, serial)


@pytest.mark.parametrize("workers", [[], ["--workers", "1"]])
def test_a_killed_coordinator_resumes_and_leaves_no_process(serial, tmp_path, workers):
    (file := tmp_path / "study.toml").write_text(study_text(STUDY))
    arguments = ["study", str(file), "--workspace", str(tmp_path)]
    command = [sys.executable, "-c", "from padtone_engine.cli.main import main; main()", *arguments, *workers]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as coordinator:
        while len(list(tmp_path.glob("images/*/*.png"))) < 40:
            assert coordinator.poll() is None
            time.sleep(0.01)
        children = psutil.Process(coordinator.pid).children(recursive=True)
        psutil.Process(coordinator.pid).suspend()
        if not workers:
            second = padtone(*arguments)
            assert second.returncode == 1 and "already running" in second.stderr
        coordinator.kill()
    deadline = time.monotonic() + 30
    for child in children:
        with suppress(psutil.NoSuchProcess):
            while child.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
                time.sleep(0.05)
    assert reports(tmp_path)[0].finished < 320
    run_study(STUDY, tmp_path)
    assert_same(tmp_path, serial)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("tcp://cluster.invalid:8786", "needs TLS"),
        ("cluster.invalid:8786", "needs TLS"),
        ("tls://127.0.0.1:1", "CA file"),
        ("tcp://127.0.0.1", "Cannot read"),
    ],
)
def test_an_unsafe_address_is_refused_before_any_connection(monkeypatch, address, message):
    monkeypatch.setattr("distributed.Client", None)
    with pytest.raises(PadtoneError, match=message), cluster_pool(None, address):
        pass
