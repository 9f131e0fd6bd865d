"""A service that a child process can import."""

import os

from padtone_engine.core.errors import OutOfMemoryError


def hungry():
    def serve(job, send):
        if job == "too big":
            raise OutOfMemoryError("Out of memory on cpu.")
        send(os.getpid())

    return serve
