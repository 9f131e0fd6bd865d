"""What the child processes do. Heavy imports are inside functions, because the window imports this too.

Each has a process of its own so that nothing waits behind slower work: the reader cuts prompts, the generator makes
images, the scorer scores the grid, and the analyst reads results and draws figures.
"""

import threading
from contextlib import suppress

from padtone_engine.core.errors import NoBaseError, PadtoneError
from padtone_engine.core.result import Progress
from padtone_engine.models.quiet import quieten_libraries
from padtone_engine.workspace.store import Workspace
from padtone_gui.engine import messages
from padtone_gui.engine.child import Send, Service


def start_reader() -> Service:
    _prepare_process()
    return _read


def start_analyst() -> Service:
    return _read


def start_generator() -> Service:
    _prepare_process()
    _give_way(5)  # to the window
    from padtone_gui.engine.generator import Generator

    return Generator().serve


def start_scorer() -> Service:
    _prepare_process()
    _give_way(19)  # it must never hold up the next image
    import torch

    from padtone_engine.measures.scorer import Scorer, image_scorer, score_results

    torch.set_num_threads(max(1, torch.get_num_threads() // 2))
    scorer: Scorer | None = None

    def score(job: object, send: Send) -> None:
        nonlocal scorer
        assert isinstance(job, messages.Score)
        send(Progress("Loading the scorer"))
        if scorer is None or scorer.choice.clip != job.scorer or scorer.changed_file():
            scorer = image_scorer("", job.scorer, send)
        send(messages.Scored(scorer.sources, score_results(scorer, Workspace(job.workspace), job.pairs)))

    return score


def _read(job: object, send: Send) -> None:
    match job:
        case messages.Describe(model, prompt, length, swaps):
            from padtone_engine.models.checkpoints.checkpoint import open_checkpoint

            send(Progress("Reading the tokenizer"))
            try:
                checkpoint = open_checkpoint(model)
            except NoBaseError as error:
                send(messages.LacksBase(str(error)))
                return
            tokens, download = checkpoint.tokenizers.cut(prompt, length), None
            tokens = tokens.model_copy(
                update={"swaps": tuple(checkpoint.tokenizers.cut_like(other, tokens) for other in swaps)}
            )
            if checkpoint.needs_download:
                download = 0
                with suppress(PadtoneError):  # the strip needs no hub, and the download itself will say why
                    download = sum(file.size for file in checkpoint.missing_files)
            send(messages.Described(checkpoint.profile, tokens, download))
        case messages.ReadHistory(workspace, limit):
            send(messages.History(Workspace(workspace).history(limit)))
        case messages.Ask(function, arguments):
            send(function(*arguments))


def _give_way(niceness: int) -> None:
    import psutil

    process = psutil.Process()
    process.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", None) or max(niceness, process.nice()))


def _prepare_process() -> None:
    from tqdm import tqdm

    quieten_libraries()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
