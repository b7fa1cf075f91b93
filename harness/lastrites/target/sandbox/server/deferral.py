"""Keeps moto from loading what a server seldom needs. Whatever is asked for after all is loaded then."""

import sys
from functools import cache, partialmethod
from importlib import import_module
from types import ModuleType
from typing import Any

import boto3
from werkzeug.local import LocalProxy

from lastrites.target.botocore_loader import QuickLoader

INSTANCE_TYPES = "moto.ec2.models.instance_types"


class Regions:
    """All that moto asks of boto3's Session, which would read a service's whole model to answer."""

    def get_available_partitions(self) -> list[str]:
        return list(_partitions())

    def get_available_regions(self, _service: str, partition_name: str = "aws") -> list[str]:
        return _partitions()[partition_name]


def defer_imports() -> None:
    boto3.Session = Regions
    # These serve moto's in-process mocking.
    _stand_in("moto.core.decorator", mock_aws=None)
    _stand_in("moto.core.models", DEFAULT_ACCOUNT_ID="123456789012", patch_client=None, patch_resource=None)
    # This reads the details of every instance type in every zone.
    _stand_in(
        INSTANCE_TYPES,
        INSTANCE_TYPE_OFFERINGS=LocalProxy(lambda: _real(INSTANCE_TYPES).INSTANCE_TYPE_OFFERINGS),
        InstanceTypeBackend=_forwarding("InstanceTypeBackend", "describe_instance_types"),
        InstanceTypeOfferingBackend=_forwarding(
            "InstanceTypeOfferingBackend", "describe_instance_type_offerings", "matches_filters"
        ),
    )


@cache
def _partitions() -> dict[str, list[str]]:
    return {
        partition["id"]: [name for name in partition["regions"] if not name.endswith("-global")]
        for partition in QuickLoader().load_data("partitions")["partitions"]
    }


@cache
def _real(name: str) -> Any:
    del sys.modules[name]
    return import_module(name)


def _stand_in(name: str, **ready: Any) -> None:
    def load(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(_real(name), attribute)

    sys.modules[name] = module = ModuleType(name)
    vars(module).update(ready, __getattr__=load)


def _forwarding(class_name: str, *methods: str) -> type:
    def forward(_: object, method: str, *arguments: Any, **options: Any) -> Any:
        return getattr(getattr(_real(INSTANCE_TYPES), class_name)(), method)(*arguments, **options)

    return type(class_name, (), {method: partialmethod(forward, method) for method in methods})
