"""Resource variables, which keep their values from one run to the next."""

from collections.abc import Sequence

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.model.dtypes import dtype_of
from chef.ops.definition import ANY_TYPE, Definition
from chef.ops.definitions._simple import require_single
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role
from chef.ops.specification import scale_and_zero_point
from chef.ops.support import Kernel, Support

# A RESOURCE tensor's value is its variable's number. Old models spell that out as an INT32.
_HANDLES = ("RESOURCE", "INT32")


def _infer_handle(node: Node) -> list[Spec]:
    declared = node.outputs[0]
    if declared is None or declared.type not in _HANDLES:
        return [Spec("RESOURCE", ())]
    return [Spec(declared.type, declared.shape)]


def _prepare_handle(node: Node) -> Kernel:
    handles, name = node.settings.shared.handles, (node.options.container, node.options.shared_name)
    number = handles.setdefault((name[0] or "", name[1] or ""), len(handles))
    return lambda: np.array(number, np.int32)


def _require_handle(node: Node) -> None:
    if (type := node.input(0).type) not in _HANDLES:
        raise InvalidError(f"its first input must be a RESOURCE, not {type}", "type-mismatch")
    require_single(node.input(0), "its first input")


def _infer_assign(node: Node) -> list[Spec]:
    _require_handle(node)
    node.input(1)
    return []


def _prepare_assign(node: Node) -> Kernel:
    resources = node.settings.shared.resources

    def assign(handle: Array, value: Array) -> Sequence[Array]:
        # A copy, as the value may be the caller's own array, or be handed to the caller later.
        resources[handle.item()] = own = value.copy()
        own.setflags(write=False)
        return []

    return assign


def _infer_read(node: Node) -> list[Spec]:
    _require_handle(node)
    return [Spec(node.output().type, node.output().shape)]


def _prepare_read(node: Node, start: Array | None = None) -> Kernel:
    resources, type = node.settings.shared.resources, node.output().type
    dtype = dtype_of(type)

    def read(handle: Array) -> Array:
        value = resources.get(handle.item(), start)
        if value is None:
            raise InvalidError("reads a variable that nothing has assigned")
        if value.dtype is not dtype and (dtype is None or value.dtype != dtype):
            raise InvalidError(f"reads {type} from a variable of {value.dtype}", "type-mismatch")
        return value

    return read


def _prepare_micro_read(node: Node) -> Kernel:
    """There a variable starts at its zero point."""
    output = node.output()
    zero = np.array(scale_and_zero_point(output)[1]).astype(dtype_of(output.type))
    return _prepare_read(node, np.broadcast_to(zero, output.shape))


_HANDLE = Operand("variable", Role.SETTING)

DEFINITIONS = [
    Definition(
        "VAR_HANDLE", _infer_handle, _prepare_handle, ANY_TYPE, (), micro=Support(), exact=True
    ),
    Definition(
        "ASSIGN_VARIABLE",
        _infer_assign,
        _prepare_assign,
        ANY_TYPE,
        (_HANDLE, Operand("value")),
        outputs=0,
        stateful=True,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "READ_VARIABLE",
        _infer_read,
        _prepare_read,
        ANY_TYPE,
        (_HANDLE,),
        stateful=True,
        micro=Support(("RESOURCE",), kernels={"RESOURCE": _prepare_micro_read}),
        exact=True,
    ),
]
