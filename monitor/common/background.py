"""Threads that can be given up on. A call into a dead network mount may never return."""

import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Background(Executor):
    """Runs each call in a thread of its own. Unlike a pool's, it cannot hold up the exit."""

    def submit(
        self,
        fn: Callable[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Future[Result]:
        future: Future[Result] = Future()

        def run() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=run, name="background", daemon=True).start()
        return future


in_background = Background().submit


def within(seconds: float, call: Callable[[], Result], otherwise: Result) -> Result:
    """Returns what `call` does, or `otherwise` if it takes longer."""
    try:
        return in_background(call).result(seconds)
    except TimeoutError:
        return otherwise
