"""A platform in an account of its own, for tests of the reaper and of dns-audit."""

from datetime import timedelta

from lastrites.config.reaper import ReaperConfig
from lastrites.evidence.run import Run
from lastrites.records import utc_now
from lastrites.rehearsal.reaper_platform import ReaperPlatform, SharedInfrastructure, record_set


class Staged(ReaperPlatform):
    def __init__(self, controls, folder, config=None):
        self.infrastructure = SharedInfrastructure(controls)
        super().__init__(self.infrastructure, config or ReaperConfig(), Run(folder))
        self.prober = self.aws.assume(self.roles["prober"])
        self.settings = ReaperConfig(
            registry_table=self.table, zone_id=self.zone_id, attributes=self.config.attributes
        )

    def enrol(self, status="active", account_id=None, **row):
        """Empty for 40 days if dormant, else for one. It has one record."""
        customer = self.infrastructure.customer(account_id)
        customer.install(self.roles["prober"])
        since = utc_now() - timedelta(days=40 if status == "dormant" else 1)
        access = {"role_arn": customer.role_arn, "external_id": customer.external_id}
        self.write_row(customer.id, **access | {"status": status, "last_instance_at": since} | row)
        self.publish([record_set(f"web.{customer.label}")])
        return customer

    def has_records(self, customer):
        return any(f".{customer.label}." in record.name for record in self.snapshot().records)

    def row(self, customer):
        return self.snapshot().rows[customer.id]

    def variables(self):
        return dict(self.environment({}).probe)
