"""Lets a test process keep what libraries would work out again for each client, session and config file.

None of it holds credentials, a Region, an event handler or a connection. Commands that tests start as
processes of their own, every drill among them, still run on the libraries as they are.
"""

from functools import cache

import botocore.hooks
import botocore.regions
from botocore.client import ClientCreator
from botocore.hooks import EventAliaser
from msgspec import inspect


@cache
def keep_library_work():
    methods = _remembered(ClientCreator._create_methods, lambda _, model: model.service_name)
    ClientCreator._create_methods = lambda *arguments: dict(methods(*arguments))  # the caller adds to it
    ClientCreator._load_service_model = _remembered(
        ClientCreator._load_service_model, lambda _, service, version=None: (service, version)
    )
    botocore.regions.EndpointProvider = _remembered(
        botocore.regions.EndpointProvider, lambda ruleset_data, **_: id(ruleset_data)
    )
    EventAliaser._alias_event_name = _remembered(EventAliaser._alias_event_name, lambda _, name: name)
    botocore.hooks.accepts_kwargs = _remembered(botocore.hooks.accepts_kwargs, _code_of)
    inspect.type_info = cache(inspect.type_info)


def _code_of(handler):
    function = getattr(handler, "func", handler)  # of a partial
    return getattr(function, "__code__", type(function))


def _remembered(function, key_of):
    """Keeps the arguments too, so that an `id` in a key is never reused."""
    results = {}

    def remembering(*arguments, **options):
        if (key := key_of(*arguments, **options)) not in results:
            results[key] = function(*arguments, **options), arguments, options
        return results[key][0]

    return remembering
