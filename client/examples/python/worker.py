"""A complete Belfry worker on grpcio. It declares a job that fires every 2 s, and runs it.

From the repository's root, with Python 3.11 or later:

    pip install grpcio grpcio-tools
    out=client/examples/python
    python -m grpc_tools.protoc -I proto --python_out=$out --pyi_out=$out \
        --grpc_python_out=$out proto/belfry/v1/*.proto
    python $out/worker.py

docs/worker-protocol.md gives the rules that it keeps.
"""

import argparse
import asyncio
import logging
import os
import random
import signal
import time
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from datetime import timedelta
from functools import partial

import grpc
from belfry.v1 import scheduler_pb2_grpc, workers_pb2_grpc
from belfry.v1.job_pb2 import Job
from belfry.v1.payload_pb2 import Payload
from belfry.v1.scheduler_pb2 import ScheduleJobRequest
from belfry.v1.workers_pb2 import (
    AttemptResult,
    Drain,
    Firing,
    Hello,
    Pong,
    WorkRequest,
    WorkResponse,
)

# A handler returns its output. It must not block, and must end when its task is cancelled.
Handler = Callable[[Firing], Coroutine[None, None, str]]

FATAL = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND)
# Without this, grpcio may reuse a connection that has silently died.
OWN_CONNECTION = [("grpc.use_local_subchannel_pool", 1)]
MAX_OUTPUT_BYTES = 1 << 20
TICK_SECONDS = 0.02
FAREWELL_SECONDS = 3.0

log = logging.getLogger("worker")


class Worker:
    """Keeps the `Work` stream, and runs a task for each firing."""

    def __init__(
        self,
        address: str,
        handlers: dict[str, Handler],
        slots: int,
        lease: float,
        grace: float,
    ) -> None:
        self.address = address
        self.handlers = handlers
        self.slots = slots
        self.lease = lease
        self.grace = grace
        self.worker_id = ""
        self.in_outage = False
        # When the latest message that the server is known to have received was sent.
        self.proven = -float("inf")
        self.grace_end: float | None = None
        # An attempt passes through these three, and leaves with its ack.
        self.waiting: dict[str, Firing] = {}
        self.running: dict[str, tuple[Firing, asyncio.Task[str]]] = {}
        self.results: dict[str, AttemptResult] = {}
        # What to report for each running attempt that has been told to stop.
        self.stopping: dict[str, AttemptResult] = {}
        # Each stream has its own; None closes the sending side.
        self.outbox: asyncio.Queue[WorkRequest | None] = asyncio.Queue()

    async def run(self) -> None:
        """Works until SIGTERM or Ctrl-C, then drains."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.shut_down)
        streams = asyncio.create_task(self.keep_connected())
        last_busy = time.monotonic()
        while not streams.done():
            self.supervise()
            now = time.monotonic()
            if self.running or self.grace_end is None:
                last_busy = now
            elif now > max(self.grace_end, last_busy + FAREWELL_SECONDS):
                raise SystemExit(f"no server; {len(self.results)} result(s) are lost")
            await asyncio.wait([streams], timeout=TICK_SECONDS)
        streams.result()

    def shut_down(self) -> None:
        """Begins the drain. A second call ends the grace."""
        grace = self.grace if self.grace_end is None else 0
        self.grace_end = time.monotonic() + grace
        self.outbox.put_nowait(WorkRequest(drain=Drain()))

    def holding(self) -> list[str]:
        return [*self.waiting, *self.running, *self.results]

    async def keep_connected(self) -> None:
        while True:
            try:
                async with grpc.aio.insecure_channel(self.address, OWN_CONNECTION) as channel:
                    await self.work(channel)
            except grpc.aio.AioRpcError as error:
                if error.code() in FATAL:
                    raise
                self.note_outage(error.details())
            except TimeoutError:
                self.note_outage("no ping has come")
            if self.grace_end is not None and not self.holding():
                return
            await asyncio.sleep(random.uniform(0.5, 1) * min(self.lease / 10, 1))

    def note_outage(self, cause: str | None) -> None:
        if not self.in_outage:
            log.warning("reconnecting: %s", cause)
        self.in_outage = True

    async def work(self, channel: grpc.aio.Channel) -> None:
        """Follows one stream to its end."""
        self.outbox = asyncio.Queue()
        hello = Hello(
            name=f"python-{os.getpid()}",
            handlers=list(self.handlers),
            slots=self.slots,
            worker_id=self.worker_id,
            holding=self.holding(),
        )
        hello.lease.FromTimedelta(timedelta(seconds=self.lease))
        drain = None if self.grace_end is None else Drain()
        self.outbox.put_nowait(WorkRequest(hello=hello, drain=drain))
        for result in self.results.values():
            self.outbox.put_nowait(WorkRequest(results=[result]))

        # When the hello, and later each pong, was sent. The next ping proves that it arrived.
        sent = time.monotonic()
        drained = False
        stub = workers_pb2_grpc.WorkersStub(channel)
        async with asyncio.timeout(self.lease / 3) as silence:
            async for message in stub.Work(requests(self.outbox)):
                if message.HasField("welcome"):
                    self.welcome(message)
                    self.proven = sent
                if message.HasField("ping"):
                    self.proven, sent = sent, time.monotonic()
                    self.outbox.put_nowait(WorkRequest(pong=Pong(id=message.ping.id)))
                    silence.reschedule(asyncio.get_running_loop().time() + self.lease / 3)
                self.receive(message)
                drained = drained or message.HasField("draining")
                if drained and not self.holding():
                    self.outbox.put_nowait(None)

    def welcome(self, message: WorkResponse) -> None:
        if message.welcome.worker_id != self.worker_id:
            for attempt in self.holding():
                self.stop(attempt, AttemptResult.CANCELLED, "the lease was lost")
        self.in_outage = False
        self.worker_id = message.welcome.worker_id
        self.lease = message.welcome.lease.ToTimedelta().total_seconds()

    def receive(self, message: WorkResponse) -> None:
        for firing in message.firings:
            if firing.attempt not in self.running and firing.attempt not in self.results:
                self.waiting[firing.attempt] = firing
        for cancel in message.cancels:
            self.stop(cancel.attempt, AttemptResult.CANCELLED, "the server cancelled it")
        for ack in message.acks:
            self.results.pop(ack.attempt, None)
            if ack.note:
                log.warning("attempt %s: %s", ack.attempt, ack.note)
        self.supervise()

    def supervise(self) -> None:
        """Starts what may start, and stops what must stop."""
        now = time.monotonic()
        if self.grace_end is not None and now >= self.grace_end:
            for attempt in self.holding():
                self.stop(attempt, AttemptResult.ABANDONED, "the worker is shutting down")
        # The last quarter of the lease is for stopping in.
        lease_is_sound = now < self.proven + self.lease * 0.75
        for attempt, (firing, _) in self.running.items():
            if firing.exclusive and not lease_is_sound:
                self.stop(attempt, AttemptResult.ABANDONED, "the lease could not be renewed")
        for attempt, firing in list(self.waiting.items()):
            if len(self.running) < self.slots and (lease_is_sound or not firing.exclusive):
                del self.waiting[attempt]
                task = asyncio.create_task(self.handlers[firing.handler](firing))
                task.add_done_callback(partial(self.finish, attempt))
                self.running[attempt] = (firing, task)

    def stop(self, attempt: str, outcome: AttemptResult.Outcome.ValueType, why: str) -> None:
        result = AttemptResult(attempt=attempt, outcome=outcome, error=why)
        if attempt in self.waiting:
            del self.waiting[attempt]
            self.report(result)
        elif attempt in self.running and attempt not in self.stopping:
            # The result waits until the task has really ended.
            self.stopping[attempt] = result
            self.running[attempt][1].cancel()

    def finish(self, attempt: str, task: asyncio.Task[str]) -> None:
        del self.running[attempt]
        stopped = self.stopping.pop(attempt, None)
        try:
            output = Payload(text=task.result())
            if (size := len(output.text.encode())) > MAX_OUTPUT_BYTES:
                raise ValueError(f"expected an output of at most 1 MiB, got {size} bytes")
            result = AttemptResult(attempt=attempt, outcome=AttemptResult.SUCCEEDED, output=output)
        except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001 - all fail the attempt
            text = repr(error)[:4096]
            result = stopped or AttemptResult(
                attempt=attempt, outcome=AttemptResult.FAILED, error=text
            )
        self.report(result)

    def report(self, result: AttemptResult) -> None:
        self.results[result.attempt] = result
        self.outbox.put_nowait(WorkRequest(results=[result]))


async def requests(outbox: asyncio.Queue[WorkRequest | None]) -> AsyncIterator[WorkRequest]:
    while (request := await outbox.get()) is not None:
        yield request


async def greet(firing: Firing, seconds: float) -> str:
    print("start", firing.run, flush=True)
    try:
        await asyncio.sleep(seconds)
        return f"hello, {firing.payload.text}"
    finally:
        print("end", firing.run, flush=True)


async def declare(address: str) -> None:
    job = Job(name="python-greeting", handler="python-greet", payload=Payload(text="world"))
    job.triggers.add().interval.every.FromSeconds(2)
    request = ScheduleJobRequest(job=job, request_id=str(uuid.uuid4()))
    async with grpc.aio.insecure_channel(address) as channel:
        stub = scheduler_pb2_grpc.SchedulerStub(channel)
        await stub.ScheduleJob(request, wait_for_ready=True, timeout=30)


async def main() -> None:
    parser = argparse.ArgumentParser(description="Declares a job and runs it.")
    parser.add_argument("--lease", type=float, default=30, help="in seconds")
    parser.add_argument("--grace", type=float, default=25, help="seconds to finish at shutdown")
    parser.add_argument("--work", type=float, default=0.5, help="seconds that each run takes")
    options = parser.parse_args()
    address = os.environ.get("BELFRY_SERVER", "127.0.0.1:7470").removeprefix("http://").rstrip("/")
    handlers: dict[str, Handler] = {"python-greet": partial(greet, seconds=options.work)}
    try:
        await declare(address)
        await Worker(address, handlers, slots=4, lease=options.lease, grace=options.grace).run()
    except grpc.aio.AioRpcError as error:
        raise SystemExit(f"{error.code().name}: {error.details()}") from None


if __name__ == "__main__":
    asyncio.run(main())
