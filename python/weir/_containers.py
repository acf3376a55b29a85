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
    return subclass_like(node, keys, old, new)


def subclass_like(node: Any, keys: Any, old: list[Any], new: list[Any]) -> Any:
    """It keeps what a subclass adds, such as the `_metadata` of a state dict."""
    from copy import copy

    replaced = {id(before): after for before, after in zip(old, new) if after is not before}
    if not isinstance(node, tuple):
        result = copy(node)
    elif not replaced:
        return node
    elif hasattr(node, "n_sequence_fields"):  # It is a struct sequence, as torch.max returns.
        return type(node)(new)
    else:  # A subclass's own constructor may take any arguments.
        result = tuple.__new__(type(node), new)

    attributes = getattr(node, "__dict__", None)
    if attributes is node:
        result.__dict__ = result
    elif attributes and result is not node:
        # An attribute may be a child under another name, or be where the children are kept.
        for name, value in attributes.items():
            own = copy(value) if isinstance(value, (dict, list)) else value
            vars(result)[name] = replaced.get(id(value), own)

    if not isinstance(node, tuple):
        for key, before, after in zip(keys, old, new):
            if after is not before:
                result[key] = after
    return result
