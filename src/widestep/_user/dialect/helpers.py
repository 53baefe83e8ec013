"""Lets a variable hold any of several helper functions, as `f` does in `for f, weight in TERMS`.

Numba would make such a variable a pointer to a function, which crashes without the GIL and the wrappers that we leave
out. Here it holds a number that stands for the helper, and a call branches on that number.
"""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.registry import CPUDispatcher
from numba.core.typeconv import Conversion
from numba.core.typing import Context as TypingContext
from numba.core.typing.templates import Signature, signature
from numba.extending import lower_builtin, lower_cast, models, register_model

from widestep._user.dialect.emit import INT64


class Helper(CPUDispatcher):
    """What `numba.njit` would return for one of the user's functions, but with a type of our own."""

    @property
    def _numba_type_(self) -> "_HelperType":
        return _HelperType(self)

    def get_function_type(self) -> None:
        """Keep Numba from turning a tuple of helpers into pointers once one of them has been compiled."""


class _Unifiable:
    """The rules by which helpers share a variable."""

    helpers: tuple["_HelperType", ...]

    def unify(self, context: TypingContext, other: types.Type) -> types.Type | None:
        return _ChoiceType({*self.helpers, *other.helpers}) if isinstance(other, _Unifiable) else None

    def can_convert_to(self, context: TypingContext, other: types.Type) -> Conversion | None:
        return Conversion.safe if self.unify(context, other) == other else None


class _HelperType(_Unifiable, types.Dispatcher):
    """The type of one particular helper."""

    @property
    def helpers(self) -> tuple["_HelperType", ...]:  # type: ignore[override]
        return (self,)


class _ChoiceType(_Unifiable, types.Callable):
    """The type of a variable that holds one of these helpers. Its value is Numba's number for that helper's type."""

    def __init__(self, helpers: Iterable[_HelperType]) -> None:
        self.helpers = tuple(sorted(helpers, key=lambda helper: helper._code))
        super().__init__(f"Function({' or '.join(str(helper._code) for helper in self.helpers)})")

    def get_call_type(
        self, context: TypingContext, arguments: Sequence[types.Type], keywords: Mapping[str, types.Type]
    ) -> Signature | None:
        # The arguments are passed on by position, so no helper may gather them into a tuple.
        if keywords or any(helper.dispatcher.__code__.co_flags & inspect.CO_VARARGS for helper in self.helpers):
            return None
        results = [helper.get_call_type(context, arguments, {}).return_type for helper in self.helpers]
        result = context.unify_types(*map(types.unliteral, results))
        return None if result is None else signature(result, *arguments, recvr=self)

    def get_call_signatures(self) -> tuple[tuple[()], bool]:
        return (), True

    def get_impl_key(self, call: Signature) -> type:
        return _ChoiceType


register_model(_HelperType)(models.OpaqueModel)
register_model(_ChoiceType)(lambda manager, choice: models.PrimitiveModel(manager, choice, INT64))
lower_cast(_HelperType, _ChoiceType)(lambda context, builder, source, target, value: INT64(source._code))
lower_cast(_ChoiceType, _ChoiceType)(lambda context, builder, source, target, value: value)


@lower_builtin(_ChoiceType, _ChoiceType, types.VarArg(types.Any))
def _lower_call(context: BaseContext, builder: ir.IRBuilder, call: Signature, arguments: Sequence[ir.Value]) -> Any:
    (choice, *given_types), (number, *given) = call.args, arguments
    result = cgutils.alloca_once(builder, context.get_value_type(call.return_type))
    for helper in choice.helpers:
        with builder.if_then(builder.icmp_signed("==", number, INT64(helper._code))):
            own = helper.get_call_type(context.typing_context, tuple(given_types), {})
            values = [context.cast(builder, *each) for each in zip(given, given_types, own.args, strict=False)]
            # An argument that is left at its default has that value in its type, and needs only a placeholder.
            values += [context.get_constant_null(omitted) for omitted in own.args[len(given) :]]
            value = context.get_function(helper, own)(builder, values)
            builder.store(context.cast(builder, value, own.return_type, call.return_type), result)
    return builder.load(result)
