"""Listeners: objects with methods named after hooks, or plain functions."""

import inspect
import re
from annotationlib import Format
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from tminus.core.errors import UsageError, suggest

JOB_HOOKS = ("before_job", "after_job")
# These see a step's context as of one chunk, so a step that has one does not read ahead.
CHUNK_HOOKS = ("before_chunk", "after_chunk", "on_chunk_error", "on_skip", "on_retry", "on_write_error")
STEP_HOOKS = ("before_step", "after_step", *CHUNK_HOOKS, "on_read_error", "on_process_error")
_ALL = (*JOB_HOOKS, *STEP_HOOKS)
_FORWARD = ("before_job", "before_step", "before_chunk", "on_skip")  # the others unwind, last one first


class Listener:
    """Makes a listener of plain functions, as in Listener(after_step=report)."""

    def __init__(self, **functions: Callable[..., object]) -> None:
        for hook in functions.keys() - set(_ALL):
            raise UsageError(f"there is no hook {hook!r}; {suggest(hook, _ALL)}")
        vars(self).update(functions)


class Hooks:
    """The functions to call, by hook. A hook that has none costs one look-up."""

    def __init__(self, listeners: Sequence[object] = ()) -> None:
        self._functions: dict[str, list[Callable[..., Any]]] = defaultdict(list)
        for listener in listeners:
            for hook, function in _hooks_of(listener).items():
                self._functions[hook].insert(len(listeners) if hook in _FORWARD else 0, taking_any(function))

    def __bool__(self) -> bool:
        return bool(self._functions)

    def has(self, *hooks: str) -> bool:
        return any(hook in self._functions for hook in hooks)

    def each(self, hook: str) -> Sequence[Callable[..., Any]]:
        return self._functions.get(hook, ())

    def call(self, hook: str, *arguments: object) -> None:
        for function in self._functions.get(hook, ()):
            function(*arguments)


def check_listeners(owner: str, listeners: Sequence[object], allowed: Sequence[str] = _ALL) -> None:
    if not isinstance(listeners, list | tuple):
        raise UsageError(f"the listeners of {owner} are a list, as in listeners=[files]")
    for listener in listeners:
        hooks = _hooks_of(listener)
        for name in dir(listener):
            if re.match(r"(?:before|after|on)[_A-Z]", name) and name not in _ALL:
                raise UsageError(f"a listener of {owner} has {name}, which is no hook; {suggest(name, _ALL)}")
        if not hooks.keys() & set(allowed):
            raise UsageError(
                f"the listener {getattr(listener, '__name__', listener)} of {owner} needs a hook for its "
                "name "
                f"or as a method, or write Listener(after_step=function); the hooks: {', '.join(allowed)}"
            )
        for function in hooks.values():
            check_function(f"a listener of {owner}", function)


def check_function(role: str, function: object) -> None:
    # Calling an async function or a generator does nothing, which would pass for success.
    is_lazy = inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function)
    if not callable(function) or is_lazy or inspect.isasyncgenfunction(function):
        raise UsageError(f"{role} must be a plain function, without async or yield, found {function!r}")


def arguments_taken(function: Callable[..., Any]) -> int | None:
    """How many it needs. None if it does not say, or takes any number."""
    try:
        parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    except TypeError, ValueError:
        return None
    if any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters):
        return None
    positional = (p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))
    return sum(parameter.default is parameter.empty for parameter in positional)


def taking_any(function: Callable[..., Any]) -> Callable[..., Any]:
    """A user's function may leave out the last arguments."""
    count = arguments_taken(function)
    return lambda *arguments: function(*arguments[:count])


def _hooks_of(listener: object) -> dict[str, Any]:
    if inspect.isclass(listener):
        raise UsageError(f"a listener is an object, as in {listener.__name__}(), and not its class")
    if inspect.isroutine(listener):
        return {listener.__name__: listener} if listener.__name__ in _ALL else {}
    return {hook: getattr(listener, hook) for hook in _ALL if hasattr(listener, hook)}
