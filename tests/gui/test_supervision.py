"""The engine's processes: cancelling, dying and starting."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import psutil
import pytest
from safetensors.numpy import load_file, save_file

from padtone_engine.core.errors import PadtoneError
from padtone_engine.jobs.stored import ReadStudies
from padtone_gui import startup
from padtone_gui.common.widgets import button
from padtone_gui.shell.bugs import BugReporter
from tests.support.hub import serving

LAUNCH = "from padtone_gui.app import main; main()"


def start_long_job(user):
    user.controller.change(steps=200, size="256x256")
    user.wait(lambda: user.controller.activity and user.controller.activity.done)


def test_cancel_and_the_strip_do_not_wait_for_the_image(user):
    pid = user.controller.generator.client.child_pid
    start_long_job(user)
    user.type(user.window.prompt_bar.prompt, "a tree", enter=False)
    user.wait(lambda: user.window.selection.strip.tokens.prompt == "a tree")
    assert user.window.status.bar.isVisible()
    user.click(user.window.status.cancel)
    assert not user.window.status.bar.isVisible()
    user.controller.change(steps=2, size=None)
    user.settle()
    assert user.images(0)[0].size == (64, 64)
    assert user.controller.generator.client.child_pid == pid
    assert all(entry.options.steps != 200 for entry in user.window.history.entries)


def test_killed_processes_are_reported_and_restarted_and_work_is_kept(user):
    user.drag(1, 2)
    start_long_job(user)
    experiment = user.controller.experiment
    for thread in (user.controller.generator, user.controller.reader):
        user.controller.notify(None)
        psutil.Process(thread.client.child_pid).kill()
        # The lost job repeats the notice before it ends, and that must not pass for the next process's.
        user.wait(lambda: "has been restarted" in user.notice and not user.controller.activity)
    assert user.controller.experiment == experiment
    user.controller.change(steps=2, size=None, prompt="a red house")
    user.settle()
    assert (user.notice, user.images(-1)[0].size) == ("", (64, 64))


def test_a_bug_in_the_window_or_in_a_child_is_shown_as_one(user, monkeypatch):
    def refuse():
        raise PadtoneError("No such span.")

    monkeypatch.setattr(sys, "excepthook", sys.excepthook)  # so that it is put back
    BugReporter(user.controller).install()
    user.click(button("Fail", "", lambda: {}["lane"]))
    user.wait(lambda: "bug in Padtone (KeyError: 'lane')" in user.notice)
    user.click(button("Refuse", "", refuse))
    user.wait(lambda: user.notice == "No such span.")
    user.controller.analyst.client.submit(ReadStudies(workspace=7, name=None))
    user.wait(lambda: "bug in Padtone (" in user.notice and "restarted" in user.notice)


def test_a_download_waits_for_consent_and_can_be_cancelled_and_continued(open_window, tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny("flux-schnell"), tmp_path / "large")
    weights = folder / "vae/diffusion_pytorch_model.safetensors"
    save_file(load_file(weights) | {"ballast": np.zeros(2**25, np.int32)}, weights)
    with serving({"lab/flux": folder}, tmp_path / "hub", monkeypatch) as hub:
        user = open_window(experiment=json.dumps({"model": "lab/flux", "seeds": [0]}))
        user.settle()
        assert (user.window.notice.action.text(), user.notice[-7:]) == ("Download", "0.1 GB.")
        assert user.window.selection.strip.tokens
        assert not [path for _, path in hub.requests if path.endswith(".safetensors")]

        hub.flowing.clear()
        user.click(user.window.notice.action)
        user.wait(lambda: any(file.stat().st_size >= 10**7 for file in tmp_path.rglob("*.incomplete")))
        assert user.window.status.state.text().startswith("Downloading 0.1 GB")
        pid = user.controller.generator.client.child_pid
        user.click(user.window.status.cancel)
        user.wait(lambda: not psutil.pid_exists(pid))

        hub.flowing.set()
        user.click(user.window.notice.action)
        user.settle()
        assert (user.notice, user.images(0)[0].size) == ("", (16, 16))
        fetched = Counter(path for verb, path in hub.requests if verb == "GET" and path.endswith(".safetensors"))
        assert sorted(fetched.values()) == [1, 1, 1, 2]
        assert not list(tmp_path.rglob("*.incomplete"))

        hub.requests.clear()
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        user.controller.set_offline(True)
        user.controller.change(seeds=(1,))
        user.settle()
        assert user.cells(0)[0].shown.options.seed == 1
        user.controller.change(model="lab/other")
        user.settle()
        assert "offline mode is on" in user.notice
        assert hub.requests == []


def test_the_windows_process_has_no_torch_and_leaves_no_orphans(qtbot, tmp_path):
    # Only this process gets the block: children start from a fresh interpreter.
    window = psutil.Popen([sys.executable, "-c", f"import sys; sys.modules['torch'] = None; {LAUNCH}", tmp_path])
    try:
        qtbot.waitUntil(lambda: any(tmp_path.rglob("*.png")), timeout=120_000)
        children = window.children(recursive=True)
    finally:
        window.kill()
        window.wait()

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(children) >= 2
    qtbot.waitUntil(lambda: all(map(is_gone, children)), timeout=30_000)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_no_display_is_named_with_its_cure():
    without = {name: value for name, value in os.environ.items() if "DISPLAY" not in name} | {"QT_QPA_PLATFORM": "xcb"}
    done = subprocess.run([sys.executable, "-c", LAUNCH], env=without, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "no display" in done.stderr
    assert "ssh -X" in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems get Qt's libraries from its wheel")
def test_a_missing_library_is_named_with_its_package(monkeypatch):
    monkeypatch.setattr(startup, "_loads", lambda library: library != "libxcb-cursor.so.0")
    monkeypatch.setenv("DISPLAY", ":0")
    assert startup.explain_qt_failure("no plugin", imported=True).endswith("apt-get install libxcb-cursor0")
