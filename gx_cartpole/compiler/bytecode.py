"""This module lists the names that a function's bytecode refers to."""

import dis
import functools
import types
from collections.abc import Iterator

_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})


def _iterate_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _iterate_code(constant)


@functools.lru_cache(maxsize=4096)
def list_references(code: types.CodeType) -> tuple[list[list[str]], list[str], list[str]]:
    """Return the globals that `code` loads, its imports, and the methods that it calls.

    Each global comes with the attributes that follow it. The methods of `self` are left out.
    """
    paths, imports, methods, path = [], [], [], None
    for part in _iterate_code(code):
        instructions = [x for x in dis.get_instructions(part) if x.opname != "EXTENDED_ARG"]
        for index, instruction in enumerate(instructions):
            if instruction.opname in _GLOBAL_LOADS:
                paths.append(path := [instruction.argval])
            elif instruction.opname == "LOAD_ATTR" and path:
                path.append(instruction.argval)
            else:
                path = None
            is_call = instruction.opname == "LOAD_ATTR" and (instruction.arg or 0) & 1
            if is_call and instructions[index - 1].argval != "self":
                methods.append(instruction.argval)
            if instruction.opname == "IMPORT_NAME":  # Its level is two instructions earlier.
                imports.append("." * instructions[index - 2].argval + instruction.argval)
    return paths, imports, methods
