"""How weir.to opens dicts, lists and tuples of any subclass, and makes new ones like them."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # Importing typing would take longer than importing weir.
if TYPE_CHECKING:
    from typing import Any


def keys_of(node: Any) -> Any:
    """A container's keys, or None for a leaf."""
    if isinstance(node, (list, tuple)):
        return range(len(node))
    # A program that has a UserDict has loaded its module.
    user_dict = getattr(sys.modules.get("collections"), "UserDict", dict)
    return list(node) if isinstance(node, (dict, user_dict)) else None


def container_like(node: Any, keys: Any, old: list[Any], new: list[Any]) -> Any:
    """A container that has the children `new` where `node` has `old`."""
    if type(node) is dict:
        return dict(zip(keys, new))
    if type(node) in (list, tuple):
        return type(node)(new)
    replaced = {id(before): after for before, after in zip(old, new) if after is not before}
    if isinstance(node, tuple):
        return tuple_like(node, new) if replaced else node
    from copy import copy

    # A copy keeps what a subclass adds, such as the `_metadata` of a state dict.
    result = copy(node)
    if replaced and result is node:
        raise TypeError("its copy is the same object")
    replace_attributes(result, node, replaced)
    for key, before, after in zip(keys, old, new):
        if after is not before:
            result[key] = after
    return result


def tuple_like(node: Any, children: list[Any]) -> Any:
    result = getattr(node, "_make", type(node))(children)
    takes_them_singly = any(item is children for item in result)
    return type(node)(*children) if takes_them_singly else result


def replace_attributes(result: Any, node: Any, replaced: dict[int, Any]) -> None:
    """A shallow copy's attributes may still be the old children, or the dict that stores them."""
    attributes = getattr(result, "__dict__", None)
    if getattr(node, "__dict__", None) is node:
        object.__setattr__(result, "__dict__", result)
    elif attributes and attributes is result.__dict__:  # A property would give a new one each time.
        changes = {}
        for name, value in attributes.items():
            if id(value) in replaced:
                changes[name] = replaced[id(value)]
            elif isinstance(value, dict) and len(value) == len(node):
                is_store = any(id(item) in replaced for item in value.values())
                changes |= {name: value.copy()} if is_store else {}
        if changes:  # The copy may share its attributes' dict with the source.
            object.__setattr__(result, "__dict__", attributes | changes)
