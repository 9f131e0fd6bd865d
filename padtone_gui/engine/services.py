"""What the two child processes do. Heavy imports are inside functions, because the window imports this too.

The reader has a process of its own so that the strip and the history never wait behind an image.
"""

import threading
from contextlib import suppress

from padtone_engine.spec.errors import ImageError, PadtoneError
from padtone_engine.spec.quiet import quieten_libraries
from padtone_engine.spec.result import GENERATING, Progress
from padtone_engine.workspace.files import png_bytes, write_atomically
from padtone_engine.workspace.store import Workspace
from padtone_gui.engine import messages
from padtone_gui.engine.child import Send, Service


def start_reader() -> Service:
    _prepare_process()
    return _read


def start_generator() -> Service:
    _prepare_process()
    from padtone_engine.generation.engine import Engine
    from padtone_engine.generation.holder import ModelHolder
    from padtone_engine.models.loading import warm_up_imports
    from padtone_engine.studies.check import check

    warm_up_imports()
    models = ModelHolder()

    def generate(job: object, send: Send) -> None:
        match job:
            case messages.Generate(workspace, cells):
                engine = Engine(workspace, models)
                for cell in cells:
                    send(Progress(GENERATING, 0.0))
                    try:
                        send(messages.Generated(cell, engine.generate(cell, send)))
                    except ImageError as error:
                        send(messages.Generated(cell, str(error)))
            case messages.Check(options):
                settings = options.model_dump(
                    include={"seed", "size", "guidance", "lora", "alpha", "quantize", "device", "dtype"}
                )
                for verdict in check(options.model, send, models, **settings):
                    send(verdict)

    return generate


def _read(job: object, send: Send) -> None:
    match job:
        case messages.Describe(model, prompt, length):
            from padtone_engine.models.checkpoint import open_checkpoint

            send(Progress("Reading the tokenizer"))
            checkpoint = open_checkpoint(model)
            tokens, download = checkpoint.tokenizers.cut(prompt, length), None
            if checkpoint.needs_download:
                download = 0
                with suppress(PadtoneError):  # the strip needs no hub, and the download itself will say why
                    download = sum(file.size for file in checkpoint.missing_files)
            send(messages.Described(checkpoint.profile, tokens, download))
        case messages.ReadHistory(workspace, limit):
            send(messages.History(Workspace(workspace).history(limit)))
        case messages.OpenEntry(workspace, entry):
            if (result := Workspace(workspace).find(entry.key, entry.options)) is None:
                raise PadtoneError("This image's file is gone from the workspace. Generate makes it again.")
            send(result)
        case messages.ExportGrid(columns, path):
            from padtone_engine.export.grid import draw_grid

            write_atomically(path, png_bytes(draw_grid(columns)))
            send(messages.Saved(path))
        case messages.SaveImage(result, path):
            write_atomically(path, png_bytes(result.image))
            send(messages.Saved(path))


def _prepare_process() -> None:
    from tqdm import tqdm

    quieten_libraries()
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed process would leak
