"""Lists the scanned services. To add one, write a module with a `SERVICE`, and name it here."""

from lastrites.inventory.services import backup, dynamodb, ebs, rds, secrets

SERVICES = (rds.SERVICE, ebs.SERVICE, dynamodb.SERVICE, secrets.SERVICE, backup.SERVICE)
