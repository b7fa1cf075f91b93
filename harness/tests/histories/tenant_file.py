"""Edits the tenant's file, and says what it names."""

from copy import deepcopy

from lastrites.model.steps import COMMERCIAL


class TenantFile:
    def __init__(self, office):
        self.office, self.table = office, office.tenant
        self.table["steps"] = {step: {"run": ["true"]} for step in COMMERCIAL}
        self.table["probing"]["deadline_seconds"] = 0.05
        self.table["exceptions"] = []
        self.scope, self.retained = self.table["scope"], self.table["retained"]
        self.exceptions = self.table["exceptions"]
        self._saved = None

    def save(self):
        """Hands out the file if it has been edited, and returns the names of the settings that were."""
        before, self._saved = self._saved or {}, deepcopy(self.table)
        if edited := {name for name in (*before, *self.table) if before.get(name) != self.table.get(name)}:
            self.office.save()
        return edited

    def listing_of(self, bucket):
        return next((each for each in self.scope["buckets"] if each["name"] == bucket.name), None)

    def list_bucket(self, bucket, *prefixes):
        if not self.listing_of(bucket):
            self.scope["buckets"].append({"name": bucket.name} | ({"prefixes": prefixes} if prefixes else {}))

    def unlist(self, bucket):
        if listing := self.listing_of(bucket):
            self.scope["buckets"].remove(listing)

    def retain(self, thing):
        if thing.arn not in self.retained:
            self.retained.append(thing.arn)

    def release(self, *arns):
        self.retained[:] = [arn for arn in self.retained if arn not in arns]

    def export_to(self, bucket, key):
        self.table["export"] = {"bucket": bucket.name, "key": key}

    @property
    def is_shredded_by_customer(self):
        return self.table.get("shredded_by") == "customer"

    @property
    def export_bucket(self):
        return self.table.get("export", {}).get("bucket")

    def codes_for(self, thing):
        """The codes of the exceptions that name it or, for an object, its bucket."""
        return {
            each["code"]
            for each in self.exceptions
            if any(_names(each["resource"], arn) for arn in thing.arns)
        }


def _names(pattern, arn):
    is_prefix = pattern.endswith(("*", "/"))
    return arn.startswith(pattern.removesuffix("*")) if is_prefix else arn == pattern
