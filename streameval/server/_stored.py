"""What the service keeps among a monitor's records: a stored format."""

from streameval.monitor import Monitor, StoreError

FORMAT_VERSION = 1

REPLIES = "receipts"  # by the fingerprint of an Idempotency-Key: its body's, and the reply
REPLIES_BY_AGE = "receipts_by_age"
DELIVERED = "service", "webhook"  # the number of the last alert change that the webhook took
PROBE = "service", "probe"

_FORMAT = "service", "format"


def claim_format(monitor: Monitor) -> None:
    """Records that went unread would let a retry count twice."""
    with monitor.transaction():
        if (version := monitor._records.get(*_FORMAT, FORMAT_VERSION)) != FORMAT_VERSION:
            raise StoreError(
                f"the service's records in store {monitor._store.path} have format {version}, "
                f"and this streameval reads {FORMAT_VERSION}. Upgrade streameval."
            )
        monitor._records.put(*_FORMAT, FORMAT_VERSION)
