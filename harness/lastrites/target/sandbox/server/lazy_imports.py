"""Keeps moto from loading what a server seldom needs. Whatever is asked for after all is loaded then."""

import sys
from functools import cache, partialmethod
from importlib import import_module
from types import ModuleType
from typing import Any

import boto3
from werkzeug.local import LocalProxy

from lastrites.target.botocore_loader import FastLoader

INSTANCE_TYPES = "moto.ec2.models.instance_types"


class RegionLookup:
    """Replaces boto3's Session for moto, which only asks it for Regions.

    The real one would read a service's whole model to answer.
    """

    def get_available_partitions(self) -> list[str]:
        return list(_partitions())

    def get_available_regions(self, _service: str, partition_name: str = "aws") -> list[str]:
        return _partitions()[partition_name]


def defer_imports() -> None:
    """Replaces moto's slowest imports with lazy ones. It must run before moto is imported."""
    boto3.Session = RegionLookup
    # These serve moto's in-process mocking.
    _install_lazy_module("moto.core.decorator", mock_aws=None)
    _install_lazy_module(
        "moto.core.models", DEFAULT_ACCOUNT_ID="123456789012", patch_client=None, patch_resource=None
    )
    # This reads the details of every instance type in every zone.
    _install_lazy_module(
        INSTANCE_TYPES,
        INSTANCE_TYPE_OFFERINGS=LocalProxy(lambda: _real_module(INSTANCE_TYPES).INSTANCE_TYPE_OFFERINGS),
        InstanceTypeBackend=_forwarding_class("InstanceTypeBackend", "describe_instance_types"),
        InstanceTypeOfferingBackend=_forwarding_class(
            "InstanceTypeOfferingBackend", "describe_instance_type_offerings", "matches_filters"
        ),
    )


@cache
def _partitions() -> dict[str, list[str]]:
    return {
        partition["id"]: [name for name in partition["regions"] if not name.endswith("-global")]
        for partition in FastLoader().load_data("partitions")["partitions"]
    }


@cache
def _real_module(name: str) -> Any:
    del sys.modules[name]
    return import_module(name)


def _install_lazy_module(name: str, **ready: Any) -> None:
    """Installs a module that has the attributes in `ready`, and imports the real one for any other."""

    def load(attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        return getattr(_real_module(name), attribute)

    sys.modules[name] = module = ModuleType(name)
    vars(module).update(ready, __getattr__=load)


def _forwarding_class(class_name: str, *methods: str) -> type:
    def forward(_: object, method: str, *arguments: Any, **options: Any) -> Any:
        return getattr(getattr(_real_module(INSTANCE_TYPES), class_name)(), method)(*arguments, **options)

    return type(class_name, (), {method: partialmethod(forward, method) for method in methods})
