"""Defines what compiled code sees in place of a global dict, set or object, none of which Numba can read.

Each becomes a constant struct. Its type depends only on the names and types of its members, so a variable can choose
between two objects of one class, or between the dicts within a dict.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.imputils import impl_ret_borrowed, lower_constant
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_cast, lower_getattr_generic, models, register_model, typeof_impl


class ConstantType(types.Type):
    """The type of a constant object. Error messages call it `label`, which is the name of its class."""

    def __init__(self, label: str, members: Mapping[str, types.Type]) -> None:
        self.label, self.members = label, dict(members)
        super().__init__(f"constant<{label}>")

    @property
    def key(self) -> tuple[str, tuple[tuple[str, types.Type], ...]]:
        """What Numba compares to decide whether two types are the same."""
        return self.label, tuple(self.members.items())

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        """What Numba puts into symbol names for this type."""
        return "constant", (self._code,)

    def unify(self, context: TypingContext, other: types.Type) -> types.Type | None:
        """Return a type that holds either constant, as when one has an int where the other has a float."""
        if type(other) is not type(self) or list(other.members) != list(self.members):
            return None
        members = {name: context.unify_pairs(each, other.members[name]) for name, each in self.members.items()}
        return None if None in members.values() else type(self)(self.label, members)

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        unified = self.unify(context, other)
        return Conversion.safe if unified is not None and unified.members == other.members else None


class DictType(ConstantType):
    """The type of a constant dict or set. `lookups.py` has its operations, and describes its members."""


@dataclass(eq=False)
class Constant:
    """The value of a global for which Numba is given a `ConstantType`."""

    type: ConstantType
    members: dict[str, Any]


def is_readable(value: object) -> bool:
    """Return True if Numba has a type for the value."""
    try:
        typeof(value)
    except Exception:  # Numba raises errors of several types.
        return False
    return True


def is_known_to_numba(value: object) -> bool:
    """Return True if Numba can read the value as a global. That includes a class registered with it, as by jitclass."""
    cpu_target.typing_context.refresh()
    try:
        cpu_target.typing_context.resolve_value_type(value)
    except Exception:  # Numba raises errors of several types.
        return False
    return True


def constant_object(label: str, members: Mapping[str, Any], type_class: type[ConstantType] = ConstantType) -> Constant:
    """Return a constant with those of the members that compiled code can read."""
    readable = {name: value for name, value in members.items() if is_readable(value)}
    return Constant(type_class(label, {name: typeof(value) for name, value in readable.items()}), readable)


typeof_impl.register(Constant)(lambda constant, context: constant.type)


@register_model(ConstantType)
@register_model(DictType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, constant_type: ConstantType) -> None:
        super().__init__(manager, constant_type, [(f"m{k}", t) for k, t in enumerate(constant_type.members.values())])


@lower_constant(ConstantType)
def _lower_constant(context: BaseContext, builder: ir.IRBuilder, kind: ConstantType, constant: Constant) -> ir.Value:
    values = [context.get_constant_generic(builder, t, constant.members[name]) for name, t in kind.members.items()]
    return cgutils.make_anonymous_struct(builder, values)


@lower_cast(ConstantType, ConstantType)
def _lower_cast(
    context: BaseContext, builder: ir.IRBuilder, source: ConstantType, target: ConstantType, value: ir.Value
) -> ir.Value:
    pairs = enumerate(zip(source.members.values(), target.members.values(), strict=True))
    values = [context.cast(builder, builder.extract_value(value, k), *pair) for k, pair in pairs]
    return cgutils.make_anonymous_struct(builder, values)


@infer_getattr
class _GetAttribute(AttributeTemplate):
    """The typing rule for `constant.name`."""

    key = ConstantType

    def generic_resolve(self, constant_type: ConstantType, name: str) -> types.Type | None:
        return constant_type.members.get(name)


@lower_getattr_generic(ConstantType)
def _lower_get_attribute(
    context: BaseContext, builder: ir.IRBuilder, constant_type: ConstantType, value: ir.Value, name: str
) -> ir.Value:
    member = builder.extract_value(value, list(constant_type.members).index(name))
    return impl_ret_borrowed(context, builder, constant_type.members[name], member)
