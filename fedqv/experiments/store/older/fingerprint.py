"""The digests of the first release, which held bytecode. They serve only to find the runs that it named.

They come out the same only under the Python version that made those runs, and while the code of the wrapper in
`RemembersArguments` stays as it is.
"""

import inspect
import sys
from types import CodeType, FunctionType
from typing import Any

from fedqv._internal.plugins.fingerprint import Fingerprint, fixed_values, is_code_or_constant
from fedqv._internal.plugins.sources import is_users


class FormerFingerprint(Fingerprint):
    """`Fingerprint`, with code described as it was then."""

    def ingredients(self, thing: Any) -> Any:
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_names, thing.co_consts]
        if inspect.isclass(thing) and is_users(sys.modules.get(thing.__module__)):
            members = {name: member for name, member in vars(thing).items() if is_code_or_constant(member)}
            return [thing.__qualname__, thing.__bases__, members]
        if isinstance(thing, FunctionType) and is_users(sys.modules.get(thing.__module__)):
            return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, fixed_values(thing)]
        return super().ingredients(thing)


FORMER_FINGERPRINT = FormerFingerprint()
