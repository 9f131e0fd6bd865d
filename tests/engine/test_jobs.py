"""The job client with real child processes, and with no Qt."""

import dataclasses
import inspect
import subprocess
import sys
import threading
from queue import SimpleQueue

import psutil
import pytest

from padtone_engine.core.errors import OutOfMemoryError, PadtoneError
from padtone_engine.core.result import Phase, Progress
from padtone_engine.jobs import exporting, generating, reading, stored
from padtone_engine.jobs.client import Client, Priority
from padtone_engine.jobs.protocol import Failed, Finished, Job
from tests.support.services import Echo, Hang, NoteFile, Raise, ReadNotebook, WorkUntil, fail_to_start, start_notebook


class Caller:
    def __init__(self, start_service):
        self.events, self.crashes, self._arriving = [], [], SimpleQueue()
        self.client = Client(start_service, self._arriving.put, self.crashes.append, eager=False)
        self.thread = threading.Thread(target=self.client.run)
        self.thread.start()

    def wait_for(self, job, kind):
        while True:
            self.events.append(event := self._arriving.get(timeout=120))
            if event.job is job and isinstance(event.content, kind):
                return

    def outcomes(self, job):
        return [event.content for event in self.events if event.job is job and not isinstance(event.content, Progress)]

    def run(self, job, **how):
        """Gives its replies and failures."""
        self.client.submit(job, **how)
        self.wait_for(job, Finished)
        return self.outcomes(job)[:-1]

    def begin(self, job, **how):
        self.client.submit(job, **how)
        self.wait_for(job, Progress)
        return self.client.child_pid

    def stop(self):
        self.client.stop()
        self.thread.join()


@pytest.fixture
def caller(request):
    made = Caller(getattr(request, "param", start_notebook))
    yield made
    made.stop()


def test_the_newest_job_in_a_slot_wins(caller, tmp_path):
    pid = caller.begin(running := WorkUntil(tmp_path / "never"), slot="busy")
    caller.client.submit(waiting := Echo("old"))
    caller.client.submit(newest := Echo("new"))
    assert caller.run(Echo(None), slot="busy") == [None]
    assert [caller.outcomes(job) for job in (running, waiting, newest)] == [[], [], ["new", Finished()]]
    assert caller.client.child_pid == pid
    caller.stop()
    assert not psutil.pid_exists(pid)


def test_a_study_gives_way_and_goes_on(caller, tmp_path):
    pid = caller.begin(study := WorkUntil(tmp_path / "end"), priority=Priority.SHORT_STUDY)
    caller.client.submit(later := Echo("later"), slot="later", priority=Priority.LONG_STUDY)
    assert caller.run(Echo("now")) == ["now"]
    caller.wait_for(study, Progress)
    assert caller.outcomes(study) == caller.outcomes(later) == []
    study.file.touch()
    caller.wait_for(later, Finished)
    assert (caller.outcomes(study), caller.client.child_pid) == (["done", Finished()], pid)


def test_cancelled_work_keeps_its_process(caller, tmp_path):
    pid = caller.begin(job := WorkUntil(tmp_path / "never"))
    caller.client.cancel(WorkUntil)
    assert caller.run(Echo(1)) == [1]
    assert (caller.outcomes(job), caller.client.child_pid) == ([], pid)


@pytest.mark.parametrize("progress", [Progress("Loading x"), Progress("Fetching", 0.5, phase=Phase.DOWNLOADING)])
def test_a_stuck_load_or_download_is_killed_when_cancelled(caller, progress):
    pid = caller.begin(job := Hang(progress))
    caller.client.cancel(Hang)
    assert caller.run(Echo(1)) == [1]
    assert (caller.outcomes(job), caller.crashes, psutil.pid_exists(pid)) == ([], [], False)


def test_a_stage_s_text_decides_nothing():
    assert Progress("Downloading 1.0 GB", 0.5).is_interruptible
    assert Progress("Generating", 0.5).phase is Phase.OTHER
    download = Progress.downloading(10**9, 0.5)
    assert (download.stage, download.is_interruptible) == ("Downloading 1.0 GB", False)
    assert (Progress.generating(0).stage, Progress.generating(0).is_interruptible) == ("Generating", True)


def test_a_mistake_keeps_the_process_and_running_out_of_memory_replaces_it(caller):
    caller.run(Echo(1))
    pid = caller.client.child_pid
    assert caller.run(Raise(PadtoneError("No such span."))) == [Failed("No such span.")]
    assert (caller.client.child_pid, caller.crashes) == (pid, [])

    (failure,) = caller.run(Raise(OutOfMemoryError("Out of memory on cpu.")))
    assert failure.message.startswith("Out of memory on cpu.") and "restarted" in failure.message
    assert (caller.crashes, psutil.pid_exists(pid)) == ([failure.message], False)
    assert caller.run(Echo(2)) == [2]


@pytest.mark.skipif(sys.platform != "linux", reason="only there does a variable move the log")
def test_a_bug_is_called_one_and_its_traceback_is_logged(caller, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (failure,) = caller.run(Raise(KeyError("lane")))
    (log,) = tmp_path.rglob("padtone.log")
    assert "bug in Padtone (KeyError: 'lane')" in failure.message and str(log) in failure.message
    assert "raise self.error" in log.read_text()
    assert caller.run(Echo(1)) == [1]


def test_a_job_that_cannot_be_pickled_is_a_bug_and_no_hang(caller):
    (failure,) = caller.run(Echo(threading.Lock()))
    assert "bug in Padtone" in failure.message
    assert caller.run(Echo(1)) == [1]


def test_a_killed_process_fails_only_its_running_job(caller, tmp_path):
    pid = caller.begin(job := WorkUntil(tmp_path / "never"))
    caller.client.submit(waiting := Echo(1))
    psutil.Process(pid).kill()
    caller.wait_for(waiting, Finished)
    (message,) = caller.crashes
    assert "stopped" in message and "restarted" in message
    assert (caller.outcomes(job), caller.outcomes(waiting)) == ([Failed(message), Finished()], [1, Finished()])


def test_a_restart_runs_the_job_again(caller, tmp_path):
    pid = caller.begin(job := WorkUntil(tmp_path / "end"))
    caller.client.restart()
    while caller.client.child_pid == pid:
        caller.wait_for(job, Progress)
    job.file.touch()
    caller.wait_for(job, Finished)
    assert (caller.outcomes(job), caller.crashes) == (["done", Finished()], [])


@pytest.mark.parametrize("caller", [fail_to_start], indirect=True)
def test_a_process_that_cannot_start_is_tried_once_for_each_job(caller):
    for tries in (1, 2):
        (failure,) = caller.run(Echo(1))
        assert "no such library" in failure.message and "restarted" not in failure.message
        assert (len(caller.crashes), caller.client.child_pid) == (tries, None)


def test_setup_runs_first_in_every_new_process_until_it_fails(caller, tmp_path):
    for word in "abc":
        (tmp_path / word).write_text(word)
        caller.run(NoteFile(tmp_path / word), slot=word)
    caller.client.restart()
    assert caller.run(ReadNotebook()) == [["a", "b", "c"]]

    (tmp_path / "b").write_text("die")
    caller.run(Raise(OutOfMemoryError("Out of memory.")))
    assert caller.run(ReadNotebook()) == [["a", "c"]]
    assert len(caller.crashes) == 2 and "exit code 3" in caller.crashes[1]

    caller.client.cancel("a")
    caller.client.restart()
    assert caller.run(ReadNotebook()) == [["c"]]


def test_every_job_is_frozen_and_carries_no_function():
    members = (value for module in (exporting, generating, reading, stored) for value in vars(module).values())
    jobs = [one for one in members if inspect.isclass(one) and issubclass(one, Job) and not inspect.isabstract(one)]
    assert generating.Generate in jobs and stored.ReadHistory in jobs
    for job in jobs:
        assert job.__dataclass_params__.frozen
        assert not [field for field in dataclasses.fields(job) if "Callable" in str(field.type)]


def test_the_client_and_its_jobs_import_neither_qt_nor_torch():
    code = (
        "import sys, padtone_engine.jobs.services.start\n"
        "from padtone_engine.jobs import client, exporting, generating, reading, stored\n"
        "print([name for name in ('torch', 'PySide6', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
