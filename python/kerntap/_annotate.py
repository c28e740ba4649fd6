"""Markers and steering. Without `kerntap record`, none of it does anything."""

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, TypeVar, cast

from kerntap import _native

Function = TypeVar("Function", bound=Callable[..., Any])


class Range(_native.Region):
    """A context manager and a decorator."""

    __slots__ = ()

    def __call__(self, function: Function) -> Function:
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "regions nest within a thread, so they cannot span an await; "
                "use `with` around the code between two awaits"
            )

        @functools.wraps(function)
        def marked(*arguments: Any, **keywords: Any) -> Any:
            with self:
                return function(*arguments, **keywords)

        @functools.wraps(function)
        def marked_steps(*arguments: Any, **keywords: Any) -> Any:
            return (yield from self._each_step(function(*arguments, **keywords)))

        return cast(Function, marked_steps if inspect.isgeneratorfunction(function) else marked)

    def _each_step(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Marks each stretch in which a generator runs, and not its caller's work between them."""
        resume: Callable[[Any], Any] = steps.send
        given: Any = None
        while True:
            try:
                with self:
                    item = resume(given)
            except StopIteration as end:
                return end.value
            try:
                resume, given = steps.send, (yield item)
            except BaseException as error:
                resume, given = steps.throw, error


def range(name: str) -> Range:
    """Marks a region of this thread: `with kerntap.range("step"):` or `@kerntap.range("step")`."""
    return Range(name)


class replay(Range):
    """GPU work that `record --pmc ... --range-replay` runs again for each pass of counters."""

    __slots__ = ()

    def __enter__(self) -> None:
        if not self._begin_replay():
            raise RuntimeError("kerntap.replay does not nest, and this thread has one open")

    def __exit__(self, *_: object) -> None:
        self._end_replay()


def mark(name: str) -> None:
    """Records an instant."""
    _native.Region(name)._mark()


def pause() -> None:
    """Pauses the recording of this process."""
    _native.steer(False)


def resume() -> None:
    """Resumes it, or starts it after `record --start-paused`."""
    _native.steer(True)
