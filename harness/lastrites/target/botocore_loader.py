"""Loads botocore's service models quickly: that is most of the cost of a first call."""

import gzip
from pathlib import Path
from typing import Any

import msgspec
from botocore.exceptions import DataNotFoundError
from botocore.loaders import JSONFileLoader, Loader, instance_cache


class FastFileLoader(JSONFileLoader):  # type: ignore[misc]
    """Parses model files with msgspec."""

    def load_file(self, file_path: str) -> Any:
        if (plain := Path(f"{file_path}.json")).is_file():
            return msgspec.json.decode(plain.read_bytes())
        if (packed := Path(f"{file_path}.json.gz")).is_file():
            return msgspec.json.decode(gzip.decompress(packed.read_bytes()))
        return None


class FastLoader(Loader):  # type: ignore[misc]
    """Loads a model straight from its service's folder. botocore first lists those of all 400 services."""

    FILE_LOADER_CLASS = FastFileLoader

    @instance_cache  # type: ignore[untyped-decorator]
    def load_service_model(self, service_name: str, type_name: str, api_version: str | None = None) -> Any:
        try:
            version = api_version or self.determine_latest_version(service_name, type_name)
            model = self.load_data(f"{service_name}/{version}/{type_name}")
        except DataNotFoundError:
            return super().load_service_model(service_name, type_name, api_version)
        self._extras_processor.process(model, self._find_extras(service_name, type_name, version))
        return model
