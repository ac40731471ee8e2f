"""The bounded queue in which requests wait, and the two threads that work it off."""

import asyncio
import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from fastapi import HTTPException

from .job import Job

MAX_STARTED = 2  # one job in the model, and one that is decoded or encoded meanwhile


class RequestQueue:
    """Run jobs in order of arrival, with one model call at a time. Only the event loop's thread may use it.

    A request holds a place from its headers to the last byte of its answer. It lines up only once its upload is
    complete, so a slow client delays no other.
    """

    def __init__(self, max_requests: int) -> None:
        self.max_requests = max_requests
        self.requests = 0
        self._last_job_seconds = 0.0
        self._turns = asyncio.Semaphore(MAX_STARTED)  # first in, first out
        self._codec_thread = ThreadPoolExecutor(1, "codec")
        self._model_thread = ThreadPoolExecutor(1, "model")

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place in the queue, or refuse the request if there is none."""
        if self.requests >= self.max_requests:
            seconds = max(1, math.ceil(self._last_job_seconds))
            message = f"The queue is full, at {self.max_requests} (--max-requests). Try again in {seconds} s."
            raise HTTPException(503, message, {"Retry-After": str(seconds)})
        self.requests += 1
        try:
            yield
        finally:
            self.requests -= 1

    async def run(self, job: Job) -> None:
        """Wait for the job's turn and run it. If this is cancelled, the job stops after its current step."""
        async with self._turns:
            began = time.monotonic()
            try:
                await _run_steps(self._codec_thread, job, job.open, job.decode)
                for page in range(job.page_count):
                    if page:
                        await _run_steps(self._codec_thread, job, job.decode)
                    await _run_steps(self._model_thread, job, job.detect)
                    await _run_steps(self._codec_thread, job, job.encode)
            finally:
                job.close()
            self._last_job_seconds = time.monotonic() - began


async def _run_steps(thread: ThreadPoolExecutor, job: Job, *steps: Callable[[], None]) -> None:
    """Run steps in a thread, with no other job's between them."""

    def run_all() -> None:
        for step in steps:
            job.run(step)

    submitted = thread.submit(run_all)
    finished = asyncio.wrap_future(submitted)
    try:
        await asyncio.wait([finished])
    except asyncio.CancelledError:
        if not submitted.cancel():  # a thread cannot be stopped, and its job keeps its turn until it is done
            await asyncio.gather(finished, return_exceptions=True)
        raise
    finished.result()
